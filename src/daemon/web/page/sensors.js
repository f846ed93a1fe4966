// Zones and their sensors, and one sensor with its history.

import { get, keepFresh } from "./api.js";
import { chart, sparkline } from "./chart.js";
import { h, update } from "./dom.js";
import { count, counted, duration, shown, site } from "./format.js";
import {
  address,
  ago,
  card,
  empty,
  filters,
  profileLink,
  quiet,
  readings,
  sensorLink,
  stacked,
  state,
  table,
  withCode,
} from "./parts.js";
import { profileTable } from "./profiles.js";
import { rangeControl } from "./range.js";

/** @import { Charted, Paged, Profile, Span } from "./api.js" */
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

/**
 * A sensor's values, with all that keeps them from being the present ones.
 * @param {Charted} sensor
 */
function latest({ gateway, values, invalid, heard }) {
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
  );
  root.append(h("div", { class: "title" }, h("h1", {}, trail(query.get("zone"))), tools), results);
}

/**
 * Why its values are not to be trusted, or are missing.
 * @param {Charted & {unread: string[]}} sensor
 */
function remarks({ gateway, health, invalid, unread }) {
  const names = invalid.map((name) => `\`${name}\``).join(" and ");
  const what = `Its last ${names} was an error code, out of range or unreadable`;
  const fault =
    health === "faulty"
      ? `${what}, and no good value has followed, so it is faulty.`
      : `${what}. Profiles keep the value before; ten minutes without a good one make it faulty.`;
  const sources = h("a", { href: "#/sources" }, "See what was refused.");
  const items = [
    invalid.length > 0 && [...withCode(fault), " ", sources],
    health === "silent" &&
      "It has not been heard within its limit of silence, so it has no values.",
    gateway !== site.gateway &&
      `${gateway} sends a reading only when it matters to a profile, and keeps the history itself.`,
    ...unread.map(withCode),
  ];
  const given = items.filter(Boolean).map((item) => h("li", {}, item));
  return given.length > 0 && h("ul", { class: "notes" }, given);
}

/** @param {Profile[]} profiles */
function raisedCard(profiles) {
  const rows = profiles.flatMap(({ alert }) => {
    if (!alert) return [];
    const { by, time, note } = alert.acknowledgement ?? {};
    const handling = time ? [`acknowledged by ${by} `, ago(time), note && `: ${note}`] : "";
    return [[stacked(profileLink(alert), handling), quiet(ago(alert.since))]];
  });
  return rows.length > 0 && card("Raised for it", "", table([["Profile"], ["Since", "end"]], rows));
}

/** @type {import("./views.js").View} */
export function sensor(root, query, ended) {
  const key = query.get("key") ?? "";
  const part = () => h("div", { class: "stack" });
  const [about, raised, history, watchers] = [part(), part(), part(), part()];
  root.append(about, raised, history, watchers);
  const redraw = keepFresh(ended, async (signal) => {
    /** @type {Charted & {window: Span, unread: string[]}} */
    const found = await get("sensor", query, signal);
    const charts = found.series.map((series) =>
      h("div", { class: "card padded" }, chart(series, found.window)),
    );
    const zones = h("nav", { class: "trail", "aria-label": "Zones" }, trail(found.zone));
    update(
      about,
      h(
        "div",
        { class: "title" },
        h("div", {}, zones, h("h1", {}, key)),
        h("span", {}, state(found.health), quiet(" · last heard: ", ago(found.heard))),
      ),
      latest(found),
      remarks(found),
    );
    if (found.gateway !== site.gateway) return;
    const none = h("div", { class: "card padded quiet" }, "The archive has nothing of this time.");
    update(
      history,
      rangeControl(query, found.window, redraw),
      charts.length ? h("div", { class: "charts" }, charts) : none,
    );
  });
  const refresh = keepFresh(
    ended,
    async (signal) => {
      const offset = query.get("offset") ?? "0";
      /** @type {Paged & {profiles: Profile[]}} */
      const page = await get("profiles", { sensor: key, offset }, signal);
      // The raised ones are listed first.
      const first = page.offset ? await get("profiles", { sensor: key }, signal) : page;
      const add = h("a", { href: address("profile", { sensor: key }) }, "New profile for it");
      update(raised, raisedCard(first.profiles));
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
