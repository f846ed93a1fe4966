// All that is raised, the most pressing first.

import { act, confirmed, tell } from "./actions.js";
import { get, keepFresh } from "./api.js";
import { h, update } from "./dom.js";
import { count, counted, site } from "./format.js";
import { choices, exportButton, inZone, title, zoneTrail } from "./lists.js";
import {
  address,
  ago,
  card,
  empty,
  filters,
  profileLink,
  quiet,
  sensorLink,
  stacked,
  table,
} from "./parts.js";
import { drafted, keep } from "./place.js";
import { silenceButton, silencesCard } from "./silences.js";

/** @import { Paged, Raised, Silence, Subject } from "./api.js" */
/**
 * @typedef {Raised["priority"]} Priority
 * @typedef {Raised & {when?: string}} Alert
 * @typedef {Paged & {alerts: Alert[], silences: Silence[], priorities: Partial<Record<Priority, number>>,
 *   zones: {name: string, count: number}[]}} Listed
 */

/** @param {Priority} priority */
export const priorityMark = (priority) =>
  h("span", { class: `state ${{ urgent: "bad", normal: "warm", low: "" }[priority]}` }, priority);

/**
 * An alert about a zone has no sensor.
 * @param {Pick<Subject, "gateway" | "sensor" | "zone">} subject
 */
export const placeOf = (subject) =>
  subject.sensor
    ? [sensorLink(subject), subject.zone && ` in ${subject.zone}`]
    : [h("a", { href: address("sensors", { zone: subject.zone ?? "" }) }, `zone ${subject.zone}`)];

/**
 * @param {Subject & {alert: string}} alert
 * @param {string} at Any moment of it.
 */
export function storyAddress({ occupant, profile, gateway, sensor, alert }, at) {
  const key = sensor && gateway && gateway !== site.gateway ? `${gateway}/${sensor}` : sensor;
  return address("incident", { profile: `${occupant}/${profile}`, sensor: key, alert, at });
}

/** Its age, as a link to its story. @param {Raised} alert */
export const storyLink = (alert) =>
  h(
    "a",
    { class: "link", href: storyAddress(alert, alert.since), title: "Its story" },
    ago(alert.since),
  );

/**
 * Who has taken it, or else who has been told.
 * @param {Raised} alert
 */
export function handling({ acknowledged, acknowledgement, escalated_to }) {
  if (acknowledgement) {
    const { by, time, note } = acknowledgement;
    return [`acknowledged by ${by} `, ago(time), note && `: ${note}`];
  }
  if (acknowledged) return ["acknowledged"];
  return escalated_to ? [`escalated to ${escalated_to.join(", ")}`] : [];
}

/** @param {Alert} alert */
const nameOf = ({ occupant, profile, sensor, zone }) =>
  `${occupant}/${profile} for ${sensor ?? zone}`;

/** @param {Alert[]} alerts */
async function askToAcknowledge(alerts) {
  const only = alerts.length === 1 ? alerts[0] : undefined;
  const draft = `note ${only?.alert ?? "for several"}`;
  const note = drafted(draft, h("input", { maxlength: 500 }));
  const isWanted = await confirmed(
    `Acknowledge ${only ? nameOf(only) : `these ${alerts.length} alerts`}?`,
    "Acknowledge",
    h("p", {}, "Reminders and escalation stop. An alert stays raised until its cause has gone."),
    h("label", {}, "Note", note),
  );
  if (!isWanted) return;
  const seen = alerts.map(({ occupant, profile, alert }) => [`${occupant}/${profile}`, alert]);
  const answer = await act("acknowledge", { alerts: seen, note: note.value }, "Acknowledged.");
  if (!answer) return;
  keep(draft);
  if (answer.acknowledged < alerts.length)
    tell(`${answer.acknowledged} acknowledged. The others had ended or been taken meanwhile.`);
}

/** @param {Alert} alert */
export const acknowledgeButton = (alert) =>
  !alert.acknowledged &&
  h(
    "button",
    { "aria-label": `Acknowledge ${nameOf(alert)}`, onclick: () => askToAcknowledge([alert]) },
    "Acknowledge",
  );

/** @param {Alert[]} alerts */
const alertTable = (alerts) =>
  table(
    [
      ["Profile", "name"],
      ["Where", "below"],
      ["Since", "since"],
      ["Actions", "end"],
    ],
    alerts.map((alert) => [
      stacked(profileLink(alert), [priorityMark(alert.priority), " ", h("code", {}, alert.when)]),
      stacked(placeOf(alert), handling(alert)),
      storyLink(alert),
      acknowledgeButton(alert),
    ]),
  );

/**
 * @param {Listed} page
 * @param {URLSearchParams} query
 */
function zoneLinks({ zones }, query) {
  const links = zones.map(({ name, count: raised }) => {
    const href = inZone("alerts", query, [query.get("zone"), name].filter(Boolean).join("/"));
    return h("a", { class: "chip", href }, name, quiet(count(raised)));
  });
  return links.length > 0 && h("nav", { class: "chips zones", "aria-label": "Zones" }, links);
}

/** @type {import("./views.js").View} */
export function alerts(root, query, ended) {
  const results = h("div", { class: "stack" });
  const refresh = keepFresh(ended, async (signal) => {
    /** @type {Listed} */
    const page = await get("alerts", query, signal);
    const { urgent = 0, normal = 0, low = 0 } = page.priorities;
    const priorities = choices(
      "Priority",
      [
        ["", "All", urgent + normal + low],
        ["urgent", "Urgent", urgent],
        ["normal", "Normal", normal],
        ["low", "Low", low],
      ],
      query.get("priority"),
      (priority) => filter.set("priority", priority),
    );
    const open = page.alerts.filter((alert) => !alert.acknowledged);
    const all =
      open.length > 1 &&
      h("button", { onclick: () => askToAcknowledge(open) }, `Acknowledge these ${open.length}…`);
    const body = page.total
      ? alertTable(page.alerts)
      : empty(query.size ? "Nothing of the kind is raised." : "Nothing is raised.");
    update(
      results,
      priorities,
      zoneLinks(page, query),
      silencesCard(page.silences),
      card(counted(page.total, "alert"), all, body, filter.pager(page)),
    );
  });
  const filter = filters(query, refresh);
  root.append(
    title(
      zoneTrail("alerts", "Alerts", query),
      filter.search("Search alerts"),
      filter.toggle("open", "Not acknowledged"),
      silenceButton({ zone: query.get("zone") ?? undefined }),
      exportButton("alerts", query),
    ),
    results,
  );
}
