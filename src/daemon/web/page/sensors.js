// Zones and their sensors.

import { get, keepFresh } from "./api.js";
import { sparkline } from "./chart.js";
import { h, update } from "./dom.js";
import { count, counted, duration, shown, site } from "./format.js";
import { exportButton } from "./lists.js";
import {
  address,
  ago,
  card,
  empty,
  filters,
  quiet,
  readings,
  sensorLink,
  skippable,
  stacked,
  state,
  table,
} from "./parts.js";

/** @import { Charted, Paged, Span } from "./api.js" */
/** @typedef {{name: string, count: number, ailing: number}} Zone */

/**
 * A link to each zone from the whole site down to this one.
 * @param {string | null} zone
 */
export function trail(zone) {
  const levels = zone?.split("/") ?? [];
  const links = levels.flatMap((level, index) => [
    quiet(" / "),
    h("a", { href: address("sensors", { zone: levels.slice(0, index + 1).join("/") }) }, level),
  ]);
  return [h("a", { href: "#/sensors" }, "Sensors"), ...links];
}

/**
 * @param {Zone[]} zones
 * @param {URLSearchParams} query
 */
function zoneLinks(zones, query) {
  const link = (/** @type {Zone} */ { name, count: sensors, ailing }) => {
    const zone = [query.get("zone"), name].filter(Boolean).join("/");
    return h(
      "a",
      {
        class: "chip",
        href: address("sensors", { ...Object.fromEntries(query), zone, offset: "" }),
      },
      name,
      quiet(count(sensors)),
      ailing > 0 && state("silent", `${count(ailing)} ailing`),
    );
  };
  // Zones of one sensor each would only repeat the table.
  return (
    zones.some((zone) => zone.count > 1) &&
    skippable(h("nav", { class: "chips", "aria-label": "Zones" }, zones.map(link)))
  );
}

/**
 * A sensor's values, with all that keeps them from being the present ones.
 * @param {Charted} sensor
 */
export function latest({ gateway, values, invalid, heard }) {
  const valid = Object.entries(values).filter(([name]) => !invalid.includes(name));
  const doubt = (/** @type {string} */ name) => {
    const before = name in values ? `, before that ${shown(name, values[name])}` : "";
    return h("small", { class: "doubt" }, `${name}: no valid value${before}`);
  };
  return h(
    "div",
    {},
    readings(Object.fromEntries(valid)),
    invalid.map(doubt),
    gateway !== site.gateway &&
      valid.length > 0 &&
      h("small", { class: "doubt" }, `as ${gateway} sent it `, ago(heard), "; may have changed"),
  );
}

/** @type {import("./views.js").View} */
export function sensors(root, query, ended) {
  const results = h("div", { class: "stack" });
  const refresh = keepFresh(ended, async (signal) => {
    /** @type {Paged & {zones: Zone[], sensors: Charted[], window: Span}} */
    const page = await get("sensors", query, signal);
    const rows = page.sensors.map((sensor) => [
      stacked(sensorLink(sensor), sensor.zone),
      latest(sensor),
      sensor.series.map((series) => sparkline(series, page.window)),
      stacked(state(sensor.health), ago(sensor.heard)),
    ]);
    const history = `Last ${duration(page.window[1] - page.window[0])}`;
    const none = query.size
      ? "No sensor matches."
      : "No sensor has reported yet. The Sources page shows what arrives.";
    const body = rows.length
      ? table(
          [
            ["Sensor", "name"],
            ["Latest", "below"],
            [history, "wide spark"],
            ["Health", "end"],
          ],
          rows,
        )
      : empty(none);
    update(
      results,
      zoneLinks(page.zones, query),
      card(counted(page.total, "sensor"), "", body, filter.pager(page)),
    );
  });
  const filter = filters(query, refresh);
  const tools = h(
    "div",
    { class: "tools" },
    filter.search("Search sensors and zones"),
    filter.toggle("ailing", "Not online"),
    exportButton("readings", query, "Export the last day"),
  );
  root.append(h("div", { class: "title" }, h("h1", {}, trail(query.get("zone"))), tools), results);
}
