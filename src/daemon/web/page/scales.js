// A chart's axes: where a value lies, and which values and times are labelled.

import { clock, digits, offsetAt, shown } from "./format.js";

/** @import { Series, Span, Value } from "./api.js" */
/** @typedef {{place: (value: Value) => number, ticks: [Value, string][]}} Scale */

const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600];
const HOUR = 3_600_000;
export const DAY = 24 * HOUR;

/** @param {number} share */
export const percent = (share) => `${(share * 100).toFixed(2)}%`;

/**
 * Where a time lies in a window, between 0 and 1.
 * @param {number} time
 * @param {Span} window
 */
export const along = (time, [from, to]) => (time - from) / Math.max(to - from, 1);

/**
 * The scale that maps a value to its distance from the top, between 0 and 1.
 * @param {Series} series
 * @param {string[]} answers What false and true are called.
 * @returns {Scale}
 */
export function scaleOf({ attribute, points, thresholds = [] }, answers = ["no", "yes"]) {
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
 * Round times of the gateway's time zone, each with its label.
 * @param {Span} window
 * @returns {[number, string][]}
 */
export function timeTicks([from, to]) {
  const seconds = TIME_STEPS.find((seconds) => to - from <= seconds * 5000);
  const days = Math.ceil((to - from) / DAY / 7.5);
  const step = seconds ? seconds * 1000 : days * DAY;
  const ofTime = step < 60_000 ? "seconds" : "minutes";
  const detail = seconds ? ofTime : days > 1 ? "date" : "weekday";
  // A week's labels are short, and longer dates need more room.
  const stride = !seconds && days > 1 ? Math.ceil(days * 1.5) * DAY : step;
  const [offset, ticks] = [offsetAt(from), /** @type {[number, string][]} */ ([])];
  for (let local = Math.ceil((from + offset) / stride) * stride; ; local += stride) {
    // Steps of up to an hour stay round when the clocks change, and show an hour that repeats.
    const time = local - (stride > HOUR ? offsetAt(local - offsetAt(local - offset)) : offset);
    if (time > to - (to - from) * 0.05) return ticks;
    ticks.push([time, clock(time, detail)]);
  }
}
