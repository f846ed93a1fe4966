// How the occupant is reached and when, their language and units, and their devices.

import { post } from "../../web/page/api.js";
import { h } from "../../web/page/dom.js";
import { clock } from "../../web/page/format.js";
import { adjusted } from "./alerts.js";
import { card, field, select, toggle, withFields } from "./parts.js";
import { canPush, startPush } from "./push.js";
import { loadWords, spoken, t } from "./words.js";

/** @import { Page } from "./parts.js" */
/** @import { Device } from "./words.js" */

/** @param {Page} page */
function reach({ settings, change }) {
  const { email, muted, has_own_email, unconfirmed_email, has_webhook, push_key } = settings;
  const hasPush = settings.devices.some((device) => device.is_this && device.has_push);
  const flipPush = () =>
    change(() => (hasPush ? post("push", { subscription: null }) : startPush(push_key)));
  const channel = (/** @type {string} */ kind, /** @type {string} */ label) => {
    const isOn = !muted.includes(kind);
    const flipped = isOn ? [...muted, kind] : muted.filter((other) => other !== kind);
    return toggle(label, isOn, () => change(() => post("choose", { muted: flipped })));
  };
  const setAddress = (/** @type {string | null | undefined} */ address) =>
    change(() => post("address", { address }));
  const input = { name: "address", type: "email", autocomplete: "email", required: true };
  const address = h(
    "form",
    { "data-key": "address", onsubmit: withFields(({ address }) => setAddress(address)) },
    field(t(email ? "other-address" : "your-address"), h("input", input)),
    h("button", {}, t("send-confirmation")),
    h(
      "small",
      { role: "status" },
      unconfirmed_email && t("unconfirmed", { address: unconfirmed_email }),
    ),
  );
  return card(
    t("reach"),
    canPush ? toggle(t("push"), hasPush, flipPush) : h("small", {}, t("push-missing")),
    has_webhook && channel("webhook", t("webhook")),
    spoken.can_mail && [
      email && channel("email", t("email", { address: email })),
      has_own_email && h("button", { onclick: () => setAddress(null) }, t("remove-address")),
      address,
    ],
  );
}

/** @param {Page} page */
function quietHours({ settings, change }) {
  const hours = settings.quiet_hours === "none" ? null : settings.quiet_hours;
  const [, from, to] = hours?.match(/^(\d\d:\d\d)-(\d\d:\d\d)$/) ?? [];
  const choose = (/** @type {string} */ quiet_hours) =>
    change(() => post("choose", { quiet_hours }));
  const onchange = withFields(({ from, to }) => from && to && choose(`${from}-${to}`));
  const time = (/** @type {string} */ name, /** @type {string | undefined} */ value) =>
    field(t(name), h("input", { name, type: "time", value }));
  return h(
    "section",
    { class: "card" },
    toggle(t("quiet"), Boolean(hours), () => choose(hours ? "none" : "22:00-07:00")),
    // The operator can set hours that two fields cannot show.
    hours && !from && h("p", {}, hours),
    hours && h("form", { class: "pair", onchange }, time("from", from), time("to", to)),
    h("small", {}, t("urgent")),
  );
}

/** @param {Page} page */
function display({ settings, change }) {
  /** @param {Event} event */
  function onchange({ target }) {
    const { name, value } = /** @type {HTMLSelectElement} */ (target);
    adjusted.clear();
    change(() => post("choose", { [name]: value }).then(loadWords));
  }
  const units = settings.units ?? "metric";
  return card(
    t("display"),
    h(
      "form",
      { onchange },
      field(t("language"), select("language", settings.languages, spoken.language)),
      field(
        t("units"),
        select(
          "units",
          ["metric", "imperial"].map((it) => [it, t(it)]),
          units,
        ),
      ),
    ),
  );
}

/**
 * @param {Page} page
 * @param {Device} device
 */
function deviceRow({ change }, { id, label, since, is_this }) {
  const name = is_this ? t("this-device") : label || t("device");
  const onclick = () => change(() => post("logout", { device: id }));
  return h(
    "li",
    { class: "row", "data-key": id },
    h("p", {}, name, h("small", {}, t("since", { time: clock(since, "days") }))),
    h("button", { onclick, "aria-label": `${t("log-out")}: ${name}` }, t("log-out")),
  );
}

/** @param {Page} page */
export function settings(page) {
  const devices = page.settings.devices.map((device) => deviceRow(page, device));
  return [
    h("h1", {}, t("settings")),
    reach(page),
    quietHours(page),
    display(page),
    card(t("devices"), h("ul", { class: "rows" }, devices)),
  ];
}
