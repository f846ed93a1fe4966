// One alert from its raising to its ending: the log's story, beside the sensor's charts.

import { acknowledgeButton, placeOf } from "./alerts.js";
import { find, get, keepFresh, now } from "./api.js";
import { chart } from "./chart.js";
import { h, update } from "./dom.js";
import { clock, count, duration, site } from "./format.js";
import { exportButton, headingUnder } from "./lists.js";
import { details, sentence, wordFor } from "./log.js";
import { address, card, empty, profileLink, quiet, stacked, state } from "./parts.js";

/** @import { Alert } from "./alerts.js" */
/** @import { Series, Span } from "./api.js" */
/** @typedef {import("./log.js").Entry & {values?: object}} Entry */
/** @typedef {{entries: Entry[], left_out: number, raised: Alert | null}} Story */

const LEAST_MARGIN = 15 * 60_000;

/**
 * The log may begin after the raising, or end before the ending.
 * @param {Story} story
 * @returns {Span | undefined}
 */
function spanOf({ entries, raised }) {
  const told = entries.filter(({ what }) => what === "notification");
  const [first, last] = [raised?.since ?? told[0]?.time, told.at(-1)?.time];
  return first ? [Date.parse(first), raised ? now() : Date.parse(last ?? first)] : undefined;
}

/**
 * The time that the charts show, as the API takes it.
 * @param {Span} span
 */
function around([from, to]) {
  const margin = Math.max((to - from) / 2, LEAST_MARGIN);
  return {
    since: new Date(from - margin).toISOString(),
    until: new Date(to + margin).toISOString(),
  };
}

/** @param {Story} story */
function storyCard({ entries, left_out }) {
  const items = entries.map((entry) =>
    h(
      "li",
      {},
      h(
        "time",
        { datetime: entry.time },
        clock(entry.time, "date"),
        h("br"),
        clock(entry.time, "seconds"),
      ),
      stacked(sentence(entry), [wordFor(entry), " ", details(entry) || `for ${entry.occupant}`]),
    ),
  );
  return card(
    "What happened",
    left_out > 0 && `${count(left_out)} more in the middle are left out`,
    items.length
      ? h("ol", { class: "notices" }, items)
      : empty("The log has nothing of this alert."),
  );
}

/**
 * The charts of what its notifications name, or else of all that the sensor measures.
 * @param {string} key
 * @param {Story} story
 * @param {Span} span
 * @param {AbortSignal} signal
 */
async function charts(key, { entries }, span, signal) {
  /** @type {{series: Series[], window: Span} | undefined} */
  const found = await find("sensor", { key, ...around(span) }, signal);
  if (!found) return [];
  const named = new Set(entries.flatMap(({ values }) => Object.keys(values ?? {})));
  const wanted = found.series.filter(({ attribute }) => named.has(attribute));
  return (wanted.length ? wanted : found.series).map((series) =>
    h("div", { class: "card padded" }, chart(series, found.window, { spans: [span] })),
  );
}

/** @type {import("./views.js").View} */
export function incident(root, query, ended) {
  const [key, sensor] = [query.get("profile") ?? "", query.get("sensor") ?? ""];
  const [occupant = "", profile = ""] = key.split("/");
  async function draw(/** @type {AbortSignal} */ signal) {
    /** @type {Story} */
    const story = await get("incident", query, signal);
    const [span, { raised }] = [spanOf(story), story];
    const subject = raised ?? story.entries.find(({ what }) => what === "notification");
    const isOwn = sensor && subject?.gateway === site.gateway;
    const drawn = isOwn && span ? await charts(sensor, story, span, signal) : [];
    const lasted = span && duration(span[1] - span[0]);
    const standing = raised
      ? state("raised", `raised for ${lasted}`)
      : state("cleared", lasted ? `ended after ${lasted}` : "not raised");
    const period = span ? around(span) : { since: "", until: "" };
    const none = isOwn
      ? "The archive has nothing of this time."
      : "Only this gateway’s own sensors have charts.";
    update(
      root,
      h(
        "div",
        { class: "title" },
        headingUnder(["Alerts", "#/alerts"], profileLink({ occupant, profile })),
        h(
          "div",
          { class: "tools" },
          standing,
          raised && acknowledgeButton(raised),
          h(
            "a",
            { class: "button", href: address("log", { profile: key, sensor, ...period }) },
            "In the log",
          ),
          drawn.length > 0 &&
            exportButton("readings", () => ({ sensor, ...period }), "Export readings"),
        ),
      ),
      subject && h("p", {}, quiet(placeOf(subject))),
      h(
        "div",
        { class: "columns" },
        storyCard(story),
        h(
          "div",
          { class: "stack" },
          drawn.length ? drawn : h("div", { class: "card padded quiet" }, none),
        ),
      ),
    );
  }
  keepFresh(ended, draw, 5000);
}
