// Charts as SVG. Positions are percentages, so a chart fits any width without being redrawn.

import { h, svg } from "./dom.js";
import { clock, digits, labelOf, shown, unitOf } from "./format.js";

/** @import { Point, Series, Span, Value } from "./api.js" */
/** @typedef {{place: (value: Value) => number, ticks: [Value, string][]}} Scale */

const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600];
const DAY = 86_400_000;

/** @param {number} share */
const percent = (share) => `${(share * 100).toFixed(2)}%`;

/**
 * @param {number} time
 * @param {Span} window
 */
const along = (time, [from, to]) => (time - from) / Math.max(to - from, 1);

/**
 * The scale that maps a value to its distance from the top, between 0 and 1.
 * @param {Series} series
 * @param {string[]} answers What false and true are called.
 * @returns {Scale}
 */
function scaleOf({ attribute, points, thresholds = [] }, answers = ["no", "yes"]) {
  const values = points.flatMap(([, value]) => (value === null ? [] : [value]));
  if (values.some((value) => typeof value !== "number")) {
    const states = typeof values[0] === "boolean" ? [false, true] : [...new Set(values)].sort();
    const labelled = states.length > 4 ? [] : states;
    return {
      place: (value) => 0.85 - (0.7 * states.indexOf(value)) / Math.max(states.length - 1, 1),
      ticks: labelled.map((value) => [
        value,
        typeof value === "boolean" ? (answers[Number(value)] ?? "") : shown(attribute, value),
      ]),
    };
  }
  const numbers = [...values.map(Number), ...thresholds.map(([, at]) => at)];
  const [least, most] = numbers.length ? [Math.min(...numbers), Math.max(...numbers)] : [0, 0];
  const margin = (most - least) * 0.14 || 1;
  const [low, high] = [least - margin, most + margin];
  const power = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = power * ([1, 2, 5].find((factor) => (high - low) / (power * factor) <= 5) ?? 10);
  const first = Math.ceil(low / step);
  const ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) =>
    Number(((first + index) * step).toPrecision(12)),
  );
  return {
    place: (value) => (high - Number(value)) / (high - low),
    ticks: ticks.map((tick) => [tick, digits(tick)]),
  };
}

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
  return svg("svg", { viewBox: "0 0 1000 1000", preserveAspectRatio: "none" }, drawn);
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
      const [left, right] = [along(from, window), along(to, window)];
      return svg("rect", {
        x: percent(left),
        width: percent(Math.max(right - left, 0.002)),
        height: "100%",
      });
    }),
  );

/** @param {Span} window */
function timeAxis(window) {
  const length = window[1] - window[0];
  const seconds = TIME_STEPS.find((seconds) => length <= seconds * 5000);
  const days = Math.ceil(length / DAY / 7.5);
  const step = seconds ? seconds * 1000 : days * DAY;
  // Ticks fall on round hours of the gateway's time zone.
  const [hours = 0, minutes = 0] = clock(window[0]).split(":").map(Number);
  const midnight = Math.floor(window[0] / 60000) * 60000 - (hours * 60 + minutes) * 60000;
  const labels = [];
  for (
    let time = midnight + Math.ceil((window[0] - midnight) / step) * step;
    along(time, window) < 0.95;
    time += step
  ) {
    const place = { x: percent(along(time, window)), y: "100%", dy: 17, "text-anchor": "middle" };
    // A day is named by its noon, as a change of the clocks shifts its midnight.
    const label = seconds
      ? clock(time, seconds < 60 ? "seconds" : "minutes")
      : clock(time + DAY / 2, days > 1 ? "date" : "weekday");
    labels.push(svg("text", place, label));
  }
  return labels;
}

/**
 * @param {Series} series
 * @param {Span} window
 * @param {object} options
 * @param {Span[]} [options.spans] When it was raised.
 * @param {string} [options.of] Whose readings these are.
 * @param {{summary: string, answers: string[]}} [options.words] For a page in another language.
 */
export function chart(series, window, { spans = [], of, words } = {}) {
  const { attribute, points, thresholds = [] } = series;
  const scale = scaleOf(series, words?.answers);
  const rule = (/** @type {Value} */ value, /** @type {string} */ classes) => {
    const y = percent(scale.place(value));
    return svg("line", { class: classes, x2: "100%", y1: y, y2: y });
  };
  const grid = scale.ticks.flatMap(([value, label]) => [
    rule(value, "grid"),
    svg(
      "text",
      { x: -8, y: percent(scale.place(value)), dy: 4, "text-anchor": "end" },
      label.slice(0, 7),
    ),
  ]);
  const limits = thresholds.map(([key, at]) => rule(at, `limit ${key}`));
  const legend = thresholds.map(([key, at]) =>
    h("span", { class: `legend ${key}` }, `${key} ${at}`),
  );

  /** @param {PointerEvent} event */
  function point({ currentTarget, clientX, type }) {
    const plot = /** @type {Element} */ (currentTarget);
    const { left, width } = plot.getBoundingClientRect();
    const time = window[0] + ((clientX - left) / width) * (window[1] - window[0]);
    const value = points.findLast(([at]) => at <= time)?.[1];
    const moment = clock(time, window[1] - window[0] > DAY * 1.5 ? "days" : "seconds");
    const reading = value == null ? "–" : shown(attribute, value);
    const text = type === "pointerleave" ? "" : `${moment} · ${reading}`;
    plot.closest("figure")?.querySelector(".readout")?.replaceChildren(text);
  }

  const latest = shown(attribute, points.at(-1)?.[1]);
  const label =
    words?.summary ??
    `${attribute} from ${clock(window[0], "days")} until now, when it is ${latest}`;
  const isStepped = points.some(([, value]) => typeof value === "boolean");
  return h(
    "figure",
    { class: isStepped ? "chart low" : "chart" },
    h(
      "figcaption",
      {},
      h("strong", {}, labelOf(attribute)),
      h("span", { class: "quiet" }, [unitOf(attribute), of].filter(Boolean).join(" · ")),
      legend,
      h("span", { class: "readout", "data-keep": true, "data-latest": latest }),
    ),
    svg(
      "svg",
      { role: "img", "aria-label": label, onpointermove: point, onpointerleave: point },
      shading(spans, window),
      svg("g", {}, grid),
      svg("g", {}, limits),
      line(points, window, scale),
      svg("g", {}, timeAxis(window)),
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
