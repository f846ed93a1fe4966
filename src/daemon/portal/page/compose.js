// An alert put together from choices.

import { post } from "../../web/page/api.js";
import { h } from "../../web/page/dom.js";
import { described, labelOf, shown, unitOf } from "../../web/page/format.js";
import { condition } from "./alerts.js";
import { Explained, field, fieldsOf, lastWeek, select, withFields } from "./parts.js";
import { lasting, t } from "./words.js";

/** @import { Page } from "./parts.js" */
/** @import { Recipe, Sensor } from "./words.js" */
/** @typedef {[value: string, label: string][]} Options */

const MINUTES = [0, 5, 10, 30, 60, 180];
const HOURS = ["always", "day", "night"];

/** @param {Sensor} sensor */
const placeOf = ({ is_at_home, zone }) => (is_at_home ? "" : zone);

/**
 * @param {Options} options
 * @param {string | undefined} wanted
 */
const pick = (options, wanted) =>
  (options.find(([value]) => value === wanted) ?? options[0])?.[0] ?? "";

/**
 * What can be chosen, given what has been, and the recipe that this makes once it is complete.
 * @param {Page} page
 * @param {Record<string, string>} fields
 */
function choices({ home }, fields) {
  const zones = new Set(home.sensors.flatMap((sensor) => placeOf(sensor) ?? []));
  /** @type {Options} */
  const places = [...zones].map((zone) => [zone, zone || t("room")]);
  const zone = pick(places, fields.zone);
  const there = home.sensors.filter((sensor) => placeOf(sensor) === zone);
  const measured = new Set(there.flatMap(({ values }) => values.map(([name]) => name)));
  /** @type {Options} */
  const attributes = [...measured]
    .filter((name) => described(name)?.kind !== "text")
    .map((name) => [name, labelOf(name)]);
  const attribute = pick(attributes, fields.attribute ?? "temperature");
  const isNumber = described(attribute)?.kind === "number";
  /** @type {Options} */
  const tests = isNumber
    ? ["above", "below"].map((test) => [test, t(test)])
    : [true, false].map((value) => [String(value), shown(attribute, value)]);
  const test = pick(tests, fields.test);
  /** @type {Recipe} */
  const recipe = {
    attribute,
    test: isNumber ? { [test]: Number(fields.limit) } : { is: test === "true" },
    zone: zone || null,
    minutes: Number(fields.minutes ?? 0),
    hours: fields.hours ?? "always",
    in_rain: "rain" in fields,
  };
  const isComplete = attribute && (!isNumber || fields.limit);
  return { places, zone, attributes, attribute, isNumber, tests, test, recipe, isComplete };
}

/**
 * @param {Page} page
 * @param {Record<string, string>} fields
 */
async function save(page, fields) {
  const { recipe } = choices(page, fields);
  const usual = [recipe.zone, condition(recipe)].filter(Boolean).join(": ");
  // A name can hold none of these signs, and a title shows a hyphen as a space.
  const id = (fields.name?.trim() || usual.replace(/ -(?=\d)/, " −")).replace(/[/\\+#{}]/g, " ");
  const isSaved = await page.change(async () => {
    if (page.home.alerts.some((alert) => alert.id === id)) throw new Explained(t("name-taken"));
    await post("save", { id, recipe });
  });
  if (isSaved) location.hash = "#/alerts";
}

/** @param {Page} page */
export function compose(page) {
  const form = document.querySelector("form#compose");
  const fields = form instanceof HTMLFormElement ? fieldsOf(form) : {};
  const { places, zone, attributes, attribute, isNumber, tests, test, recipe, isComplete } =
    choices(page, fields);
  const title = h("h1", {}, t("compose"));
  if (places.length === 0) return [title, h("p", { class: "quiet" }, t("no-sensors"))];
  const limit = h("input", { name: "limit", type: "number", step: "any", required: true });
  const onsubmit = withFields((fields) => save(page, fields));
  return [
    title,
    h(
      "form",
      { id: "compose", class: "card", onchange: page.redraw, onsubmit },
      field(t("where"), select("zone", places, zone)),
      field(t("what"), select("attribute", attributes, attribute)),
      h(
        "div",
        { class: "pair" },
        field(t("when"), select("test", tests, test)),
        isNumber && field(`${t("limit")} ${unitOf(attribute)}`, limit),
      ),
      h(
        "div",
        { class: "pair" },
        field(
          t("lasting"),
          select(
            "minutes",
            MINUTES.map((it) => [String(it), lasting(it)]),
            null,
          ),
        ),
        field(
          t("hours"),
          select(
            "hours",
            HOURS.map((it) => [it, t(`hours-${it}`)]),
            null,
          ),
        ),
      ),
      page.home.has_rain_gauge &&
        h(
          "label",
          { class: "toggle" },
          h("input", { name: "rain", type: "checkbox" }),
          t("in-rain"),
        ),
      field(t("name"), h("input", { name: "name", maxlength: 40, autocomplete: "off" })),
      h(
        "p",
        { class: "quiet", role: "status" },
        isComplete ? lastWeek(page, "new", recipe) : "\u00a0",
      ),
      h("button", { class: "primary" }, t("save")),
    ),
  ];
}
