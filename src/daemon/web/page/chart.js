// Charts as SVG. Positions are percentages, so a chart fits any width without being redrawn.

import { now } from "./api.js";
import { h, svg, update } from "./dom.js";
import { clock, labelOf, offsetAt, shown, unitOf } from "./format.js";
import { DAY, scaleOf, timeTicks } from "./scales.js";

/** @import { Point, Series, Span, Value } from "./api.js" */
/** @import { Scale } from "./scales.js" */
/** @typedef {[time: number, value: Value]} Reading */

/** @param {number} share */
const percent = (share) => `${(share * 100).toFixed(2)}%`;

/**
 * @param {number} time
 * @param {Span} window
 */
const along = (time, [from, to]) => (time - from) / Math.max(to - from, 1);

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

/** The reading that is pointed at. It is kept here, as charts are drawn anew every few seconds. */
let picked = { chart: "", time: 0 };

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} measure
 * @returns {T | undefined}
 */
const least = (items, measure) =>
  items.reduce(
    (best, item) => (best === undefined || measure(item) < measure(best) ? item : best),
    /** @type {T | undefined} */ (undefined),
  );

/** Reads a chart's values off it, by pointer and by key. */
class Cursor {
  /**
   * @param {string} id
   * @param {Series} series
   * @param {Span} window
   * @param {Scale} scale
   */
  constructor(id, { attribute, points }, window, scale) {
    this.id = id;
    this.attribute = attribute;
    this.window = window;
    this.scale = scale;
    this.readings = /** @type {Reading[]} */ (points.filter(([, value]) => value !== null));
    const numbers = this.readings.filter(([, value]) => typeof value === "number");
    this.lowest = least(numbers, ([, value]) => Number(value));
    this.highest = least(numbers, ([, value]) => -Number(value));
  }

  get reading() {
    return picked.chart === this.id
      ? least(this.readings, ([time]) => Math.abs(time - picked.time))
      : undefined;
  }

  /** @param {Reading} reading */
  describe([time, value]) {
    const [from, to] = this.window;
    const isRecent = now() - from < 1.1 * DAY;
    const day = now() - from < 300 * DAY ? "date" : "year";
    // When the clocks go back, only the zone tells one half past two from the other.
    const hour = clock(time, offsetAt(from) === offsetAt(to) ? "seconds" : "zoned");
    const moment = isRecent ? hour : `${clock(time, day)}, ${hour}`;
    // A chart begins with the value that held then, which may have been read earlier.
    return `${shown(this.attribute, value)} · ${time <= from ? "≤ " : ""}${moment}`;
  }

  readout() {
    return this.reading ? this.describe(this.reading) : "";
  }

  marks() {
    if (!this.reading) return [];
    const [x, y] = [along(this.reading[0], this.window), this.scale.place(this.reading[1])];
    return [
      svg("line", { x1: percent(x), x2: percent(x), y2: "100%" }),
      svg("circle", { cx: percent(x), cy: percent(y), r: 4 }),
    ];
  }

  /**
   * @param {Event} event
   * @param {Reading} [reading]
   */
  pick({ currentTarget }, reading) {
    picked = { chart: reading ? this.id : "", time: reading?.[0] ?? 0 };
    const figure = /** @type {Element} */ (currentTarget).closest("figure");
    for (const part of document.querySelectorAll(".cursor, .readout")) {
      const content = part.matches(".cursor") ? this.marks() : this.readout();
      update(part, figure?.contains(part) && content);
    }
  }

  /** @param {PointerEvent} event */
  point(event) {
    const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    const across = (/** @type {Reading} */ [time]) =>
      Math.abs(box.left + along(time, this.window) * box.width - event.clientX);
    const distance = (/** @type {Reading} */ it) =>
      Math.hypot(across(it), box.top + this.scale.place(it[1]) * box.height - event.clientY);
    const reach = event.pointerType === "touch" ? 12 : 4;
    // A pixel can have several readings, so the extremes attract the pointer.
    const extremes = [this.lowest, this.highest].flatMap((it) => (it ? [it] : []));
    const nearest = (/** @type {Reading[]} */ among) =>
      least(
        among.filter((it) => across(it) <= reach),
        distance,
      );
    this.pick(event, nearest(extremes) ?? nearest(this.readings) ?? least(this.readings, across));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { readings, reading } = this;
    const at = reading ? readings.indexOf(reading) : readings.length;
    const step = event.shiftKey ? 20 : 1;
    /** @type {Record<string, Reading | undefined>} */
    const targets = {
      ArrowLeft: readings[Math.max(at - step, 0)],
      ArrowRight: readings[Math.min(at + step, readings.length - 1)],
      ArrowUp: this.highest,
      ArrowDown: this.lowest,
      Home: readings[0],
      End: readings.at(-1),
    };
    if (!targets[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.pick(event, targets[event.key]);
  }

  handlers() {
    const point = (/** @type {PointerEvent} */ event) => this.point(event);
    return {
      onpointerdown: point,
      onpointermove: point,
      // A finger leaves as it is lifted, which is when the value is read.
      onpointerleave: (/** @type {PointerEvent} */ event) =>
        event.pointerType === "mouse" && this.pick(event),
      onkeydown: (/** @type {KeyboardEvent} */ event) => this.press(event),
    };
  }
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
