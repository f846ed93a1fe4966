// One occupant: their channels, their pause, and their way into the portal.

import { act, confirmed, copy, tell } from "./actions.js";
import { find, keepFresh, LONGEST_WAIT } from "./api.js";
import { h, svg, update } from "./dom.js";
import { clock, count, counted } from "./format.js";
import { headingUnder } from "./lists.js";
import { dropped, homeLink, reachState, tenancy } from "./occupants.js";
import {
  address,
  ago,
  card,
  empty,
  missing,
  quiet,
  stacked,
  state,
  table,
  withCode,
} from "./parts.js";
import { drafted, keep } from "./place.js";

/**
 * @typedef {import("./occupants.js").Contact & {profiles: number, has_portal: boolean, email: string | null,
 *   holdings: {messages: number, sessions: number}}} Detail
 * @typedef {{link: string, expires: string, code: boolean[][], mailed?: {Ok?: string, Err?: string}}} Invitation
 */

/** Scanners need this many light modules around a QR code. */
const QUIET_ZONE = 4;

/** @param {boolean[][]} rows */
function qrCode(rows) {
  const modules = rows.flatMap((row, y) =>
    row.map((isDark, x) => (isDark ? `M${x} ${y}h1v1h-1z` : "")),
  );
  const size = rows.length + 2 * QUIET_ZONE;
  const viewBox = `${-QUIET_ZONE} ${-QUIET_ZONE} ${size} ${size}`;
  const props = { class: "qr", viewBox, role: "img", "aria-label": "The link as a QR code" };
  return svg("svg", props, svg("path", { d: modules.join("") }));
}

/** @param {Invitation} invitation */
function invitationCard({ link, expires, code, mailed }) {
  const field = h("textarea", { readonly: true, rows: 3, "aria-label": "The link" }, link);
  return card(
    "Invitation",
    `for one device, until ${clock(expires, "days")}`,
    h(
      "div",
      { class: "padded stack" },
      mailed?.Ok && h("p", {}, `It was mailed to ${mailed.Ok}.`),
      mailed?.Err &&
        h("p", { class: "troubles" }, withCode(`It was not mailed, as ${mailed.Err}.`)),
      qrCode(code),
      field,
      h("div", { class: "tools" }, h("button", { onclick: () => copy(field) }, "Copy")),
      h("small", {}, "Whoever has the link can log in as this occupant. It is shown only now."),
    ),
  );
}

/**
 * @param {Detail} detail
 * @param {HTMLElement} place Where the invitation is shown.
 */
function portalCard({ occupant: key, devices, email, standing }, place) {
  /** @param {boolean} by_mail */
  async function invite(by_mail) {
    if (by_mail && !(await confirmed(`Mail an invitation to ${email}?`, "Mail it"))) return;
    const done = "The invitation is made.";
    const made = await act("occupant/invite", { key, by_mail }, done, LONGEST_WAIT);
    if (!made) return;
    place.replaceChildren(invitationCard(made));
    place.querySelector("h2")?.focus();
  }
  async function logOut() {
    const effect =
      "Their devices get no more pushes, open invitations end, and they need a new one.";
    if (!(await confirmed(`Log ${key} out everywhere?`, "Log them out", h("p", {}, effect))))
      return;
    if (await act("occupant/logout", { key }, `${key} is logged out.`)) place.replaceChildren();
  }
  const disabled = standing !== "present" && standing !== "coming";
  return card(
    "Portal",
    devices ? `logged in on ${counted(devices, "device")}` : "not logged in",
    h(
      "div",
      { class: "padded tools" },
      h("button", { class: "primary", disabled, onclick: () => invite(false) }, "Invite"),
      email && h("button", { disabled, onclick: () => invite(true) }, "Invite by e-mail…"),
      h("button", { disabled, onclick: logOut }, "Log out everywhere…"),
    ),
  );
}

/** @param {string} key */
async function sendTest(key) {
  if (!(await confirmed(`Send ${key} a test message on each channel?`, "Send it"))) return;
  /** @type {{channel: string, error: string | null}[] | undefined} */
  const results = await act("occupant/test", { key }, "", LONGEST_WAIT);
  if (!results) return;
  const said = results.map(({ channel, error }) => `${channel}: ${error ?? "delivered"}.`);
  tell(said.join(" "), results.some(({ error }) => error) ? "failed" : "done");
}

/** @param {Detail} detail */
function channelsCard(detail) {
  const { occupant, statuses, channels, holdings } = detail;
  const rows = Object.entries(statuses).map(([name, it]) => [
    stacked(
      name,
      it.error ? withCode(it.error) : it.last_delivery && ["delivered ", ago(it.last_delivery)],
    ),
    `${count(it.delivered)} delivered, ${count(it.dropped)} dropped`,
    stacked(
      state(it.error ? "failing" : it.delivered ? "working" : "idle"),
      `${count(it.waiting)} waiting`,
    ),
  ]);
  const test =
    rows.length > 0 && h("button", { onclick: () => sendTest(occupant) }, "Send a test…");
  if (channels.includes("mqtt") || holdings.sessions) {
    const account = channels.includes("mqtt") ? "has an account" : "without an account";
    rows.push([stacked("mqtt", account), counted(holdings.sessions, "session"), ""]);
  }
  return card(
    "Reached by",
    test,
    rows.length
      ? table([["Channel"], ["Since the start", "below"], ["State", "end"]], rows)
      : empty("No channel and no account. Only a subscriber on the broker can hear their alerts."),
    detail.loss && h("p", { class: "troubles" }, dropped(detail)),
  );
}

/** @param {Detail} detail */
function pauseButton({ occupant: subject, paused_until }) {
  const resume = () => act("request", { pause: { subject, end: "" } }, `${subject} is told again.`);
  async function pause() {
    const draft = `pause ${subject}`;
    const end = drafted(draft, h("input", { required: true, value: "7d" }));
    const field = h(
      "label",
      {},
      "For how long, such as 14d, or until when, such as 2027-08-01",
      end,
    );
    if (!(await confirmed(`Pause all of ${subject}’s profiles?`, "Pause them", field))) return;
    if (await act("request", { pause: { subject, end: end.value } }, "Paused.")) keep(draft);
  }
  return h(
    "button",
    { onclick: paused_until ? resume : pause },
    paused_until ? "Resume all" : "Pause all…",
  );
}

/** @type {import("./views.js").View} */
export function occupant(root, query, ended) {
  const [about, invitation] = [
    h("div", { class: "stack" }),
    h("div", { class: "stack invitation" }),
  ];
  root.append(about, invitation);
  keepFresh(ended, async (signal) => {
    /** @type {Detail | undefined} */
    const detail = await find("occupant", query, signal);
    if (!detail) return update(about, missing(query.get("key") ?? "", "occupant"));
    const { occupant: key, name, profiles } = detail;
    const facts = [name, homeLink(detail), tenancy(detail)].filter(Boolean);
    /**
     * @param {string} text
     * @param {string} href
     */
    const link = (text, href) => h("a", { class: "button", href }, text);
    const logged = { occupant: key, since: "31d" };
    update(
      about,
      h(
        "div",
        { class: "title" },
        headingUnder(["Occupants", "#/occupants"], key),
        reachState(detail),
      ),
      facts.length > 0 && h("p", {}, quiet(facts.flatMap((it, at) => (at ? [" · ", it] : [it])))),
      h(
        "div",
        { class: "tools" },
        link(counted(profiles, "profile"), address("profiles", { q: `${key}/` })),
        link("Deliveries", address("log", { ...logged, what: "delivery" })),
        link("In the log", address("log", logged)),
        profiles > 0 && pauseButton(detail),
      ),
      channelsCard(detail),
      detail.has_portal && portalCard(detail, invitation),
    );
  });
}
