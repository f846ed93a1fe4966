// The ready alerts, the occupant's own and the operator's, and the holiday pause.

import { now, post } from "../../web/page/api.js";
import { h } from "../../web/page/dom.js";
import { clock, labelOf, shown, unitOf } from "../../web/page/format.js";
import { card, field, lastWeek, toggle, withFields } from "./parts.js";
import { capital, lasting, spoken, t } from "./words.js";

/** @import { Page } from "./parts.js" */
/** @import { Alert, Offer, Recipe } from "./words.js" */

/**
 * The numbers that were typed for alerts that are off.
 * @type {Map<string, Recipe>}
 */
export const adjusted = new Map();

/**
 * Such as "Temperature above 26.0 °C".
 * @param {Recipe} recipe
 */
export function condition({ attribute, test }) {
  const [name, number] = [labelOf(attribute), test.above ?? test.below];
  if (number === undefined) return `${name}: ${shown(attribute, test.is)}`;
  return `${name} ${t("above" in test ? "above" : "below")} ${shown(attribute, number)}`;
}

/** @param {Recipe} recipe */
function inWords(recipe) {
  const { zone, minutes, hours, in_rain } = recipe;
  const parts = [zone, minutes && lasting(minutes), hours !== "always" && t(`hours-${hours}`)];
  return [condition(recipe), ...parts, in_rain && t("in-rain")].filter(Boolean).join(", ");
}

/** @param {Alert[]} alerts */
function holidayEnd(alerts) {
  const ends = alerts.filter((alert) => alert.is_pausable).map((alert) => alert.paused_until);
  return ends.every(Boolean) ? ends.sort()[0] : null;
}

/**
 * @param {Page} page
 * @param {string} until
 * @param {string} [id] With none, the pause of all alerts.
 */
const paused = (page, until, id) =>
  h(
    "div",
    { class: "row notes" },
    h("p", {}, t("paused", { time: clock(until, "days") })),
    h("button", { onclick: () => page.change(() => post("pause", { id, end: "" })) }, t("resume")),
  );

/**
 * @param {Page} page
 * @param {Alert} [alert]
 */
const pausedAlone = (page, alert) =>
  alert?.paused_until &&
  !holidayEnd(page.home.alerts) &&
  paused(page, alert.paused_until, alert.id);

/**
 * @param {Page} page
 * @param {Offer} offer
 */
function readyRow(page, { id, title, recipe: usual }) {
  const alert = page.home.alerts.find((alert) => alert.id === id);
  const recipe = alert?.recipe ?? adjusted.get(id) ?? usual;
  const [[test, number] = []] = Object.entries(recipe.test);
  const adjust = withFields(({ limit }) => {
    if (!limit || Number(limit) === number) return;
    const changed = { ...recipe, test: { [String(test)]: Number(limit) } };
    adjusted.set(id, changed);
    if (alert) page.change(() => post("save", { id, recipe: changed }));
    else page.redraw();
  });
  const flip = () => {
    adjusted.set(id, recipe);
    page.change(() => post(alert ? "remove" : "save", { id, recipe }));
  };
  const input = {
    name: "limit",
    type: "number",
    step: "any",
    required: true,
    value: String(number),
  };
  return h(
    "li",
    { "data-key": id },
    toggle(title, Boolean(alert), flip),
    typeof number === "number" &&
      h(
        "form",
        { class: "limit-form", onchange: adjust, onsubmit: adjust },
        h(
          "label",
          {},
          capital(t(String(test))),
          h("input", { ...input, "aria-label": `${title}: ${t(String(test))}` }),
          `${unitOf(recipe.attribute)}, ${lasting(recipe.minutes)}`,
        ),
      ),
    h("small", {}, lastWeek(page, id, recipe)),
    pausedAlone(page, alert),
  );
}

/**
 * @param {Page} page
 * @param {Alert} alert
 */
function alertRow(page, alert) {
  const { id, title, recipe, is_own, is_pausable } = alert;
  const onclick = () => page.change(() => post("remove", { id }));
  return h(
    "li",
    { "data-key": id },
    h(
      "div",
      { class: "row" },
      h("p", {}, is_own ? h("strong", {}, title) : title),
      is_own && h("button", { onclick, "aria-label": `${t("remove")}: ${title}` }, t("remove")),
      !is_pausable && h("small", {}, t("always-on")),
    ),
    recipe && [h("p", {}, inWords(recipe)), h("small", {}, lastWeek(page, id, recipe))],
    pausedAlone(page, alert),
  );
}

/** @param {Page} page */
function holiday(page) {
  const until = holidayEnd(page.home.alerts);
  const min = new Date(now() + 86_400_000).toLocaleDateString("sv");
  const onsubmit = withFields(({ end }) => page.change(() => post("pause", { end })));
  const form = h(
    "form",
    { class: "beside", onsubmit },
    field(t("back-on"), h("input", { name: "end", type: "date", min, required: true })),
    h("button", {}, t("pause")),
  );
  return card(t("holiday"), until ? paused(page, until) : form);
}

/** @param {Page} page */
export function alerts(page) {
  const { home, settings } = page;
  const isReady = (/** @type {Alert} */ alert) => home.ready.some(({ id }) => id === alert.id);
  const list = (/** @type {Node[]} */ rows) => h("ul", { class: "rows" }, rows);
  const rows = (/** @type {boolean} */ own) =>
    home.alerts.filter((it) => it.is_own === own && !isReady(it)).map((it) => alertRow(page, it));
  const [own, office] = [rows(true), rows(false)];
  const hasPush = settings.devices.some((device) => device.has_push);
  const isOn = (/** @type {string} */ kind) => !settings.muted.includes(kind);
  const hasMail = spoken.can_mail && settings.email && isOn("email");
  const isReached = hasPush || hasMail || (settings.has_webhook && isOn("webhook"));
  return [
    h("h1", {}, t("alerts")),
    !isReached && h("a", { class: "notes", href: "#/settings" }, t("unreached")),
    home.ready.length > 0 && card(t("ready"), list(home.ready.map((it) => readyRow(page, it)))),
    card(t("own"), list(own), h("a", { class: "button primary", href: "#/compose" }, t("compose"))),
    home.alerts.some((alert) => alert.is_pausable) && holiday(page),
    office.length > 0 && card(t("office"), list(office)),
  ];
}
