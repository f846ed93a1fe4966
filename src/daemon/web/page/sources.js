// Where readings come from, what was refused, and where notifications go.

import { get, keepFresh, now } from "./api.js";
import { h, update } from "./dom.js";
import { count, counted, duration, size } from "./format.js";
import { ago, card, empty, quiet, readings, stacked, state, table, withCode } from "./parts.js";

/** @import { Overview } from "./api.js" */

/** @param {Overview} status */
function sourcesCard({ sources }) {
  const rows = sources.map((source) => [
    stacked(h("code", {}, source.source), withCode(source.error ?? source.format)),
    [
      `${count(source.readings)} taken, `,
      `${count(source.refused.reduce((sum, refused) => sum + refused.count, 0))} refused`,
    ],
    stacked(state(source.state), source.last_received ? ago(source.last_received) : "nothing yet"),
  ]);
  return card(
    "Readings",
    "since the start",
    table([["Source"], ["Readings", "below"], ["State", "end"]], rows),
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

/** @param {Overview} status */
function channelsCard({ channels }) {
  const all = Object.entries(channels)
    .flatMap(([occupant, theirs]) =>
      Object.entries(theirs).map(([name, it]) => ({ ...it, title: `${occupant}, ${name}` })),
    )
    .sort((a, b) => Number(!a.error) - Number(!b.error));
  const rows = all
    .slice(0, 50)
    .map(({ title, waiting, delivered, dropped, last_delivery, error }) => [
      stacked(title, error ? withCode(error) : last_delivery && ["delivered ", ago(last_delivery)]),
      count(delivered),
      count(dropped),
      stacked(
        state(error ? "failing" : delivered ? "working" : "idle"),
        `${count(waiting)} waiting`,
      ),
    ]);
  const aside =
    all.length > rows.length && `${rows.length} of ${count(all.length)}, the failing ones first`;
  return (
    rows.length > 0 &&
    card(
      "Channels",
      aside,
      table(
        [["Occupant"], ["Delivered", "figure wide"], ["Dropped", "figure wide"], ["State", "end"]],
        rows,
      ),
    )
  );
}

/** @param {Overview} status */
function lossesCard({ losses }) {
  const all = Object.entries(losses).sort(
    ([, a], [, b]) => Date.parse(b.last) - Date.parse(a.last),
  );
  const rows = all
    .slice(0, 50)
    .map(([owner, loss]) => [owner, stacked(count(loss.count), ago(loss.last))]);
  const aside =
    all.length > rows.length && `${rows.length} of ${count(all.length)}, the latest first`;
  return (
    rows.length > 0 &&
    card("Dropped messages", aside, table([["Occupant or account"], ["Dropped", "end"]], rows))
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
    /** @type {Overview} */
    const status = await get("overview", {}, signal);
    update(
      root,
      h("div", { class: "title" }, h("h1", {}, "Sources")),
      sourcesCard(status),
      refusalsCard(status),
      status.unnamed.length > 0 && unnamedCard(status),
      linksCard(status),
      brokerCard(status),
      channelsCard(status),
      lossesCard(status),
    );
  });
}
