// The first view: whether all is well, what is raised, and what was sent.

import { handling, placeOf, priorityMark, storyLink } from "./alerts.js";
import { get, keepFresh, now } from "./api.js";
import { h, update } from "./dom.js";
import { count, counted, duration } from "./format.js";
import {
  address,
  ago,
  card,
  empty,
  notices,
  profileLink,
  quiet,
  sensorLink,
  stacked,
  state,
  table,
  withCode,
} from "./parts.js";
import { silencesCard } from "./silences.js";

/** @import { Overview } from "./api.js" */

/**
 * @param {string} label
 * @param {number} figure
 * @param {string} detail
 * @param {string} href
 */
const tile = (label, figure, detail, href) =>
  h(
    "a",
    { class: "tile card", href },
    quiet(label),
    h("strong", {}, count(figure)),
    h("small", {}, detail),
  );

/** @param {Overview} status */
function heading({ counts, troubles, started, version }) {
  const ailing = counts.silent + counts.faulty;
  const [tone, verdict] = troubles.length
    ? ["bad", "The gateway needs attention"]
    : ailing
      ? [
          "warm",
          `Running, but ${counted(ailing, "sensor")} ${ailing === 1 ? "needs" : "need"} attention`,
        ]
      : ["good", "Running normally"];
  return h(
    "div",
    {},
    h(
      "div",
      { class: "title" },
      h("h1", { class: `state ${tone}` }, verdict),
      quiet(`eaves ${version}, up for ${duration(now() - Date.parse(started))}`),
    ),
    troubles.length > 0 &&
      h(
        "ul",
        { class: "troubles" },
        troubles.map((trouble) => h("li", {}, withCode(trouble))),
      ),
  );
}

/** @param {Overview} status */
function tiles({ counts, mqtt }) {
  const others = /** @type {const} */ ([
    [counts.silent, "silent"],
    [counts.faulty, "faulty"],
    [counts.waiting, "not heard yet"],
  ]);
  const unwell = others
    .filter(([number]) => number)
    .map(([number, word]) => `${count(number)} ${word}`);
  return h(
    "div",
    { class: "tiles" },
    tile(
      "Sensors online",
      counts.online,
      unwell.join(", ") || `of ${count(counts.sensors)}`,
      "#/sensors",
    ),
    tile(
      "Profiles",
      counts.profiles,
      counts.paused ? `${count(counts.paused)} paused` : "none paused",
      "#/profiles",
    ),
    tile("Raised", counts.raised, "at this moment", "#/alerts"),
    tile(
      "Notifications",
      counts.notifications,
      mqtt.outbox ? `${count(mqtt.outbox)} in the outbox` : "since the start",
      "#/sources",
    ),
  );
}

/**
 * @param {number} listed
 * @param {number} all
 * @param {string} href
 */
const more = (listed, all, href) =>
  all > listed && h("a", { href }, `${count(listed)} of ${count(all)} · see all`);

/** @param {Overview} status */
function ailingCard({ ailing, counts }) {
  const rows = ailing.map((sensor) => [
    stacked(sensorLink(sensor), sensor.zone),
    stacked(state(sensor.health), sensor.heard ? ["heard ", ago(sensor.heard)] : "never heard"),
  ]);
  const all = more(
    rows.length,
    counts.silent + counts.faulty,
    address("sensors", { ailing: "true" }),
  );
  return card(
    "Sensors that need attention",
    all,
    scrolling("Sensors that need attention", table([["Sensor"], ["Health", "end"]], rows)),
  );
}

/** @param {Overview} status */
function raisedCard({ raised, counts }) {
  const rows = raised.map((alert) => [
    stacked(
      [
        alert.priority === "urgent" && [priorityMark(alert.priority), " "],
        profileLink(alert),
      ].flat(),
      [
        ...placeOf(alert),
        ...(alert.acknowledged || alert.escalated_to ? [", ", ...handling(alert)] : []),
      ],
    ),
    storyLink(alert),
  ]);
  const body = rows.length
    ? scrolling("Raised", table([["Profile"], ["Since", "end"]], rows))
    : empty("Nothing is raised.");
  return card("Raised", more(rows.length, counts.raised, "#/alerts"), body);
}

/**
 * @param {string} label
 * @param {Element} content
 */
const scrolling = (label, content) =>
  h("div", { class: "scrolling", role: "group", "aria-label": label, tabindex: 0 }, content);

/** @type {import("./views.js").View} */
export function overview(root, _query, ended) {
  keepFresh(ended, async (signal) => {
    /** @type {Overview} */
    const status = await get("overview", {}, signal);
    const recent = status.recent.length
      ? scrolling("Recent notifications", notices(status.recent))
      : empty("None since the start.");
    update(
      root,
      heading(status),
      tiles(status),
      h(
        "div",
        { class: "columns" },
        h(
          "div",
          { class: "stack" },
          status.ailing.length > 0 && ailingCard(status),
          silencesCard(status.silences),
          raisedCard(status),
        ),
        card("Recent notifications", "", recent),
      ),
    );
  });
}
