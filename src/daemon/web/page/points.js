// The points of one device on a bus.

import { find, keepFresh } from "./api.js";
import { h, update } from "./dom.js";
import { counted, shown, site } from "./format.js";
import { exportButton, headingUnder } from "./lists.js";
import {
  ago,
  card,
  empty,
  filters,
  missing,
  quiet,
  sensorLink,
  stacked,
  state,
  table,
  withCode,
} from "./parts.js";

/** @import { Paged, Source, Value } from "./api.js" */
/**
 * @typedef {{place: string, sensor: string, zone: string | null, attribute: string, value: Value | null,
 *   health: string | null, heard: string | null}} Point
 */

/** @param {Point} point */
const row = ({ place, sensor, zone, attribute, value, health, heard }) => [
  stacked(h("code", {}, place), attribute),
  stacked(health ? sensorLink({ gateway: site.gateway, sensor }) : sensor, zone),
  stacked(
    value === null
      ? state(health === "online" ? "faulty" : (health ?? ""), "no value")
      : shown(attribute, value),
    heard ? ["sensor heard ", ago(heard)] : "never heard",
  ),
];

/** @type {import("./views.js").View} */
export function points(root, query, ended) {
  const results = h("div", { class: "stack" });
  const refresh = keepFresh(ended, async (signal) => {
    /** @type {Paged & {source: Source, points: Point[]} | undefined} */
    const page = await find("points", query, signal);
    if (!page) return update(results, missing("", "source").slice(1));
    const { source } = page;
    const problems = [
      source.error && withCode(source.error),
      ...source.refused.map(({ reason, time }) => [...withCode(reason), ", ", ago(time)]),
    ].filter(Boolean);
    const body = page.total
      ? table(
          [
            ["Point", "name"],
            ["Sensor", "below"],
            ["Value", "end"],
          ],
          page.points.map(row),
        )
      : empty("No point matches.");
    update(
      results,
      h("p", {}, state(source.state), quiet(" · last answer: ", ago(source.last_received))),
      problems.length > 0 &&
        h(
          "ul",
          { class: "notes" },
          problems.map((it) => h("li", {}, it)),
        ),
      card(counted(page.total, "point"), "", body, filter.pager(page)),
    );
  });
  const filter = filters(query, refresh);
  const tools = [
    filter.search("Search points"),
    filter.toggle("missing", "Without a value"),
    exportButton("points", query),
  ];
  const heading = headingUnder(["Sources", "#/sources"], query.get("key"));
  root.append(h("div", { class: "title" }, heading, h("div", { class: "tools" }, tools)), results);
}
