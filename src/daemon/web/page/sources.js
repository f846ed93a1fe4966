// Where readings come from, what was refused, and where notifications go.

import { get, keepFresh, now } from "./api.js";
import { h, update } from "./dom.js";
import { count, counted, duration, size } from "./format.js";
import {
  address,
  ago,
  card,
  empty,
  quiet,
  readings,
  sensorLink,
  stacked,
  state,
  table,
  withCode,
} from "./parts.js";

/** @import { Overview, Sensor, Source } from "./api.js" */
/**
 * @typedef {{bus: string, points: number}} Wiring
 * @typedef {Overview & {wiring: (Wiring | null)[], unplaced: (Sensor & {source: string | null})[],
 *   unplaced_count: number, dropped: [string, {count: number, last: string}][]}} Sources
 */

/** @param {(Source & Partial<Wiring>)[]} sources */
function sourceTable(sources) {
  const rows = sources.map((source) => {
    const [name, { points }] = [h("code", {}, source.source), source];
    const href = address("points", { key: source.source });
    return [
      points
        ? stacked(
            h("a", { class: "link", href }, name),
            withCode(source.error ?? counted(points, "point")),
          )
        : stacked(name, withCode(source.error ?? source.format)),
      [
        `${count(source.readings)} taken, `,
        `${count(source.refused.reduce((sum, refused) => sum + refused.count, 0))} refused`,
      ],
      stacked(
        state(source.state),
        source.last_received ? ago(source.last_received) : "nothing yet",
      ),
    ];
  });
  return table([["Source"], ["Readings", "below"], ["State", "end"]], rows);
}

/** A card for each bus, after one for all other sources. @param {Sources} status */
function sourceCards({ sources, wiring }) {
  const wired = sources.map((source, index) => ({ ...source, ...wiring[index] }));
  const buses = [...Map.groupBy(wired, ({ bus }) => bus)].sort(
    ([a], [b]) => Number(!b) - Number(!a),
  );
  return buses.map(([bus, devices]) =>
    bus
      ? card(`Bus ${bus}`, counted(devices.length, "device"), sourceTable(devices))
      : card("Readings", "since the start", sourceTable(devices)),
  );
}

/** @param {Sources} status */
function unplacedCard({ unplaced, unplaced_count }) {
  const rows = unplaced.map((sensor) => [
    stacked(sensorLink(sensor), sensor.source),
    readings(sensor.values),
    stacked(state(sensor.health), ago(sensor.heard)),
  ]);
  const some = unplaced_count > rows.length && `${rows.length} of ${count(unplaced_count)} · `;
  return (
    rows.length > 0 &&
    card(
      "Sensors without a zone",
      [some, 'place one with zone = "…" under [sensor.NAME]'],
      table([["Sensor"], ["Latest", "below"], ["Health", "end"]], rows),
    )
  );
}

/** @param {Overview} status */
function refusalsCard({ sources }) {
  const rows = sources.flatMap(({ source, refused }) =>
    refused.map(({ reason, input, count: times, time }) => [
      stacked(withCode(reason), source),
      h("code", {}, input),
      stacked(`${count(times)} ×`, ago(time)),
    ]),
  );
  return card(
    "Refusals",
    "the last of each cause",
    rows.length
      ? table([["Why"], ["Input", "below"], ["Times", "end"]], rows)
      : empty("Nothing has been refused."),
  );
}

/** @param {Overview} status */
function unnamedCard({ unnamed }) {
  const rows = unnamed.map((heard) => [
    stacked(h("code", {}, heard.device), heard.source),
    readings(heard.values),
    quiet(ago(heard.last_heard)),
  ]);
  return card(
    "Devices without a name",
    'name one with device = "…" under [sensor.NAME]',
    table([["Device"], ["Latest", "below"], ["Heard", "end"]], rows),
  );
}

/** @param {Overview} status */
function brokerCard({ mqtt }) {
  const row = [
    stacked(h("code", {}, mqtt.broker), mqtt.embedded ? "embedded" : "external"),
    count(mqtt.received),
    count(mqtt.delivered),
    stacked(
      state(mqtt.connected ? "connected" : "disconnected"),
      `${count(mqtt.outbox)} in the outbox`,
    ),
  ];
  return card(
    "Broker",
    "",
    table(
      [["Address"], ["Received", "figure wide"], ["Delivered", "figure wide"], ["State", "end"]],
      [row],
    ),
  );
}

/** @param {Sources} status */
function lossesCard({ dropped }) {
  const rows = dropped.map(([owner, loss]) => [owner, stacked(count(loss.count), ago(loss.last))]);
  return (
    rows.length > 0 &&
    card(
      "Dropped messages",
      "the latest first",
      table([["Occupant or account"], ["Dropped", "end"]], rows),
    )
  );
}

/** @param {Overview} status */
function linksCard({ links }) {
  const rows = links.map((link) => {
    const beyond = link.reaches.filter((gateway) => gateway !== link.gateway);
    const about = [
      link.problem ?? `strategy: ${link.strategy}`,
      beyond.length > 0 && `leads on to ${beyond.join(", ")}`,
      link.waiting > 0 && `${counted(link.waiting, "reading")} waiting`,
      link.dropped > 0 && `${count(link.dropped)} dropped`,
    ];
    const traffic = (/** @type {"sent" | "received"} */ way) =>
      h(
        "li",
        {},
        stacked([quiet(`${way} `), counted(link[way].readings, "reading")], size(link[way].bytes)),
      );
    return [
      stacked(link.gateway, withCode(about.filter(Boolean).join(" · "))),
      h("ul", { class: "readings traffic" }, traffic("sent"), traffic("received")),
      stacked(state(link.state), `for ${duration(now() - Date.parse(link.since))}`),
    ];
  });
  return (
    rows.length > 0 &&
    card(
      "Links",
      "since the start",
      table([["Gateway"], ["Traffic", "below"], ["State", "end"]], rows),
    )
  );
}

/** @type {import("./views.js").View} */
export function sources(root, _query, ended) {
  keepFresh(ended, async (signal) => {
    /** @type {Sources} */
    const status = await get("sources", {}, signal);
    update(
      root,
      h("div", { class: "title" }, h("h1", {}, "Sources")),
      sourceCards(status),
      refusalsCard(status),
      status.unnamed.length > 0 && unnamedCard(status),
      unplacedCard(status),
      linksCard(status),
      brokerCard(status),
      lossesCard(status),
    );
  });
}
