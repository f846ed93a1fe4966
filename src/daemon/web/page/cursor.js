// Reading a chart's values off it, by mouse, finger and keyboard.

import { now } from "./api.js";
import { svg, update } from "./dom.js";
import { clock, offsetAt, shown } from "./format.js";
import { along, DAY, percent } from "./scales.js";

/** @import { Series, Span, Value } from "./api.js" */
/** @import { Scale } from "./scales.js" */
/** @typedef {[time: number, value: Value]} Reading */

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

export class Cursor {
  /**
   * @param {string} id
   * @param {Series} series
   * @param {Span} window
   * @param {Scale} scale
   */
  constructor(id, { attribute, points, unit }, window, scale) {
    this.id = id;
    this.attribute = attribute;
    this.unit = unit;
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
    return `${shown(this.attribute, value, this.unit)} · ${time <= from ? "≤ " : ""}${moment}`;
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
