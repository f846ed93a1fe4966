// Zones and their sensors, and one sensor with its history.

import { get, keepFresh } from "./api.js";
import { chart, sparkline } from "./chart.js";
import { h, update } from "./dom.js";
import { count, counted, duration } from "./format.js";
import {
  address,
  ago,
  card,
  empty,
  filters,
  quiet,
  readings,
  sensorLink,
  stacked,
  state,
  table,
} from "./parts.js";
import { profileTable } from "./profiles.js";

/** @import { Charted, Paged, Span } from "./api.js" */
/** @typedef {{name: string, sensors: number, ailing: number}} Zone */

/**
 * A link to each zone from the whole site down to this one.
 * @param {string | null} zone
 */
function trail(zone) {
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
  const link = (/** @type {Zone} */ { name, sensors, ailing }) => {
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
    zones.some(({ sensors }) => sensors > 1) &&
    h("nav", { class: "chips", "aria-label": "Zones" }, zones.map(link))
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
      readings(sensor.values),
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
  );
  root.append(h("div", { class: "title" }, h("h1", {}, trail(query.get("zone"))), tools), results);
}

/** @type {import("./views.js").View} */
export function sensor(root, query, ended) {
  const key = query.get("key") ?? "";
  const [about, watchers] = [h("div", { class: "stack" }), h("div")];
  root.append(about, watchers);
  const redraw = keepFresh(ended, async (signal) => {
    /** @type {Charted & {window: Span}} */
    const found = await get("sensor", query, signal);
    const charts = found.series.map((series) =>
      h("div", { class: "card padded" }, chart(series, found.window)),
    );
    update(
      about,
      h(
        "div",
        { class: "title" },
        h(
          "div",
          {},
          h("nav", { class: "trail", "aria-label": "Zones" }, trail(found.zone)),
          h("h1", {}, key),
        ),
        h("span", {}, state(found.health), quiet(" · last heard: ", ago(found.heard))),
      ),
      !key.includes("/") && filters(query, redraw).periods(),
      charts.length
        ? h("div", { class: "charts" }, charts)
        : card("No history", "", readings(found.values)),
    );
  });
  if (key.includes("/")) return;
  const refresh = keepFresh(
    ended,
    async (signal) => {
      const page = await get(
        "profiles",
        { sensor: key, offset: query.get("offset") ?? "0" },
        signal,
      );
      const add = h("a", { href: address("profile", { sensor: key }) }, "New profile for it");
      update(
        watchers,
        card(
          `Watched by ${counted(page.total, "profile")}`,
          add,
          page.total > 0 && profileTable(page.profiles),
          filters(query, refresh).pager(page),
        ),
      );
    },
    5000,
  );
}
