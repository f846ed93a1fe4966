// The room and the shared places, now and over the last days, and what is raised.

import { get, now, post } from "../../web/page/api.js";
import { chart } from "../../web/page/chart.js";
import { h } from "../../web/page/dom.js";
import { clock, labelOf, shown } from "../../web/page/format.js";
import { card, explain } from "./parts.js";
import { ago, t } from "./words.js";

/** @import { Series, Span } from "../../web/page/api.js" */
/** @import { Page } from "./parts.js" */
/** @import { Raised, Sensor } from "./words.js" */

/**
 * @param {Page} page
 * @param {Raised} raised
 */
function raisedRow(page, { id, title, alert, sensor, zone, since, acknowledged }) {
  const time = clock(since, now() - Date.parse(since) > 12 * 3600_000 ? "days" : "minutes");
  const onclick = () => page.change(() => post("acknowledge", { id, alert }));
  const label = `${t(acknowledged ? "acknowledged" : "acknowledge")}: ${title}`;
  return h(
    "li",
    { class: "row", "data-key": alert },
    h(
      "p",
      {},
      h("strong", {}, title),
      h("small", {}, `${[zone ?? sensor, t("since", { time })].filter(Boolean).join(", ")}`),
    ),
    // The button stays, so that the focus is not lost.
    h(
      "button",
      { onclick, "aria-label": label, "aria-disabled": String(acknowledged) },
      t(acknowledged ? "acknowledged" : "acknowledge"),
    ),
  );
}

/** @param {Page} page */
function raised(page) {
  const rows = page.home.raised.map((it) => raisedRow(page, it));
  const list = h("div", { class: "card attention" }, h("h2", {}, t("raised")), h("ul", {}, rows));
  const allWell = h("p", { class: "state good" }, t("all-well"));
  return h("div", { "aria-live": "polite" }, page.isLive && (rows.length ? list : allWell));
}

/**
 * @param {Page} page
 * @param {Sensor} sensor
 */
function present({ isLive }, { values, heard }) {
  const tiles = values.map(([attribute, value]) =>
    h(
      "div",
      { class: typeof value === "number" ? "number" : null },
      h("dt", {}, labelOf(attribute)),
      isLive && value !== null
        ? h("dd", {}, shown(attribute, value))
        : h("dd", { class: "none" }, t("no-value")),
    ),
  );
  const isHeard = heard && values.some(([, value]) => value !== null);
  const age = isHeard ? t("measured", { ago: ago(heard) }) : t("silent");
  return [h("dl", { class: "values" }, tiles), isLive && h("small", {}, age)];
}

/**
 * @param {Series} series
 * @param {Span} window
 */
function described(series, window) {
  const { attribute, points } = series;
  const values = points.flatMap(([, value]) => value ?? []).sort((a, b) => Number(a) - Number(b));
  const [lowest = "", highest = ""] = [0, -1].map((at) => shown(attribute, values.at(at)));
  const [name, time] = [labelOf(attribute), clock(window[0], "days")];
  const summary = t("chart", { name, time, lowest, highest });
  const answers = [false, true].map((value) => shown(attribute, value));
  return values.length > 0 && chart(series, window, { words: { summary, answers } });
}

/**
 * @param {Page} page
 * @param {Record<string, string>} query
 */
function charts(page, query) {
  /** @type {{window: Span, series: Series[]} | Error | undefined} */
  const history = page.remembered(JSON.stringify(query), () => get("history", query));
  if (!history || history instanceof Error) return history && h("small", {}, explain(history));
  // A new room's few readings would be lost at the edge of a whole week.
  const first = Math.min(...history.series.flatMap(({ points }) => points[0]?.[0] ?? []));
  const end = history.window[1];
  const drawn = history.series.map((it) => described(it, [Math.min(first, end - 60_000), end]));
  return drawn.some(Boolean) ? drawn : h("small", {}, t("no-history"));
}

/**
 * @param {Page} page
 * @param {Sensor} sensor
 * @param {boolean} hasChart
 */
function sensorCard(page, sensor, hasChart) {
  const { sensor: name, zone, values } = sensor;
  const title = zone === page.home.home || !zone ? name : `${zone} · ${name}`;
  const href = `#/history?${new URLSearchParams({ sensor: name })}`;
  const link = h(
    "a",
    { class: "link", href, "aria-label": `${t("history")}: ${name}` },
    t("history"),
  );
  return h(
    "section",
    { class: "card", "data-key": name },
    h("div", { class: "row" }, h(sensor.is_at_home ? "h2" : "h3", {}, title), link),
    present(page, sensor),
    hasChart && values[0] && charts(page, { sensor: name, days: "7", attribute: values[0][0] }),
  );
}

/** @param {Page} page */
export function room(page) {
  const { home, sensors, omitted } = page.home;
  // Attributes come in a fixed order, which begins with the temperature.
  const isWarmth = (/** @type {Sensor} */ it) => Number(it.values[0]?.[0] === "temperature");
  const own = sensors.filter((it) => it.is_at_home).sort((a, b) => isWarmth(b) - isWarmth(a));
  const shared = sensors.filter((it) => !it.is_at_home);
  return [
    h("h1", {}, t("room"), " ", h("span", { class: "quiet" }, home)),
    raised(page),
    own.map((sensor, index) => sensorCard(page, sensor, index === 0)),
    own.length === 0 && h("p", { class: "quiet" }, t("no-sensors")),
    shared.length > 0 && h("h2", {}, t("shared")),
    shared.map((sensor) => sensorCard(page, sensor, false)),
    omitted > 0 && h("small", {}, t("omitted", { count: omitted })),
  ];
}

/** @param {Page} page */
export function history(page) {
  const [sensor, days] = [page.query.get("sensor") ?? "", page.query.get("days") ?? "7"];
  const range = (/** @type {string} */ length, /** @type {string} */ label) => {
    const href = `#/history?${new URLSearchParams({ sensor, days: length })}`;
    return h("a", { class: "button", href, "aria-current": length === days && "true" }, label);
  };
  return [
    h("h1", {}, t("history")),
    h("div", { class: "pair" }, range("1", t("day")), range("7", t("week"))),
    card(sensor, charts(page, { sensor, days })),
  ];
}
