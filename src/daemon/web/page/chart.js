// Charts as SVG. Positions are percentages, so a chart fits any width without being redrawn.

import { Cursor } from "./cursor.js";
import { h, svg } from "./dom.js";
import { clock, labelOf, unitOf } from "./format.js";
import { along, percent, scaleOf, timeTicks } from "./scales.js";

/** @import { Point, Series, Span, Value } from "./api.js" */
/** @import { Scale } from "./scales.js" */

/**
 * The line is drawn in steps, because for the gateway a value holds until the next one.
 * @param {Point[]} points
 * @param {Span} window
 * @param {Scale} scale
 */
function line(points, window, scale) {
  let [path, isDrawing] = ["", false];
  for (const [time, value] of points) {
    const x = (along(time, window) * 1000).toFixed(1);
    if (isDrawing) path += `H${x}`;
    if (value !== null)
      path += `${isDrawing ? "V" : `M${x} `}${(scale.place(value) * 1000).toFixed(0)}`;
    isDrawing = value !== null;
  }
  const drawn = svg("path", { class: "line", d: isDrawing ? `${path}H1000` : path });
  const box = { viewBox: "0 0 1000 1000", preserveAspectRatio: "none", "aria-hidden": "true" };
  return svg("svg", box, drawn);
}

/**
 * @param {Span[]} spans
 * @param {Span} window
 */
const shading = (spans, window) =>
  svg(
    "g",
    { class: "shading" },
    spans.map(([from, to]) => {
      // Even the shortest span shows, and at the right edge too.
      const width = Math.max(along(to, window) - along(from, window), 0.004);
      const left = Math.min(along(from, window), 1 - width);
      return svg("rect", { x: percent(left), width: percent(width), height: "100%" });
    }),
  );

/**
 * @param {Series} series
 * @param {Span} window
 * @param {object} options
 * @param {Span[]} [options.spans] When it was raised.
 * @param {string} [options.of] Whose readings these are.
 * @param {{summary: string, answers: string[]}} [options.words] For a page in another language.
 */
export function chart(series, window, { spans = [], of, words } = {}) {
  const { attribute, points, thresholds = [], unit = unitOf(attribute) } = series;
  const scale = scaleOf(series, words?.answers);
  const cursor = new Cursor([attribute, of, words?.summary].join(), series, window, scale);
  const rule = (/** @type {Value} */ value, /** @type {string} */ classes) => {
    const y = percent(scale.place(value));
    return svg("line", { class: classes, x2: "100%", y1: y, y2: y });
  };
  const grid = scale.ticks.flatMap(([value, label]) => [
    rule(value, "grid"),
    svg("text", { x: -8, y: percent(scale.place(value)), dy: 4, "text-anchor": "end" }, label),
  ]);
  const times = timeTicks(window).map(([time, label]) => {
    const place = { x: percent(along(time, window)), y: "100%", dy: 17, "text-anchor": "middle" };
    return svg("text", place, label);
  });
  const limits = thresholds.map(([key, at]) => rule(at, `limit ${key}`));
  const legend = thresholds.map(([key, at]) =>
    h("span", { class: `legend ${key}` }, `${key} ${at}`),
  );
  const [lowest, highest] = words ? ["▼", "▲"] : ["Lowest", "Highest"];
  const label =
    words?.summary ??
    `${attribute} from ${clock(window[0], "days")} until ${clock(window[1], "days")}; ` +
      "the arrow keys read its values";
  const isFlag = points.some(([, value]) => typeof value === "boolean");
  return h(
    "figure",
    { class: isFlag ? "chart low" : "chart" },
    h(
      "figcaption",
      {},
      h("strong", {}, labelOf(attribute)),
      h("span", { class: "quiet" }, [unit, of].filter(Boolean).join(" · ")),
      legend,
      h("span", { class: "readout", "aria-live": "polite" }, cursor.readout()),
    ),
    // It is never seen, and makes the margin as wide as the longest label.
    h("div", { class: "margin" }, scale.ticks.map(([, label]) => label).join("\n")),
    svg(
      "svg",
      { role: "img", "aria-label": label, tabindex: 0, ...cursor.handlers() },
      shading(spans, window),
      svg("g", {}, grid),
      svg("g", {}, limits),
      line(points, window, scale),
      svg("g", { class: "times" }, times),
      svg("g", { class: "cursor" }, cursor.marks()),
    ),
    cursor.lowest &&
      cursor.highest &&
      h(
        "p",
        { class: "extremes" },
        h("span", {}, `${lowest} ${cursor.describe(cursor.lowest)}`),
        h("span", {}, `${highest} ${cursor.describe(cursor.highest)}`),
      ),
  );
}

/**
 * @param {Series} series
 * @param {Span} window
 */
export const sparkline = (series, window) =>
  svg(
    "svg",
    { class: "sparkline", role: "img", "aria-label": `history of ${series.attribute}` },
    svg("title", {}, series.attribute),
    line(series.points, window, scaleOf(series)),
  );

/**
 * A bar that is filled where a profile was raised.
 * @param {Span[]} spans
 * @param {Span} window
 */
export const timeline = (spans, window) =>
  svg("svg", { class: "timeline", "aria-hidden": "true" }, shading(spans, window));
