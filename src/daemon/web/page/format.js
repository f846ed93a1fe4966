// Numbers, values and times as people read them. Times are in the gateway's zone, as `during` is.

import { now } from "./api.js";

/** @import { Site, Value } from "./api.js" */

/** @type {Site} */
export let site = { gateway: "", timezone: null, attributes: [] };

const CLOCK = /** @type {const} */ ({ hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

let language = "en-GB";

/** @param {string} [timeZone] */
const formatsFor = (timeZone) => ({
  minutes: new Intl.DateTimeFormat(language, { ...CLOCK, timeZone }),
  seconds: new Intl.DateTimeFormat(language, { ...CLOCK, second: "2-digit", timeZone }),
  days: new Intl.DateTimeFormat(language, { ...CLOCK, day: "numeric", month: "short", timeZone }),
  weekday: new Intl.DateTimeFormat(language, { weekday: "short", timeZone }),
  date: new Intl.DateTimeFormat(language, { day: "numeric", month: "short", timeZone }),
  year: new Intl.DateTimeFormat(language, { dateStyle: "medium", timeZone }),
  zoned: new Intl.DateTimeFormat(language, {
    ...CLOCK,
    second: "2-digit",
    timeZoneName: "short",
    timeZone,
  }),
  // Sweden writes times as ISO 8601 does.
  iso: new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "medium", timeZone }),
});

let formats = formatsFor();

/**
 * @param {Site} given
 * @param {string} spoken The language of numbers and times.
 */
export function setSite(given, spoken = language) {
  [site, language] = [given, spoken];
  try {
    formats = formatsFor(site.timezone ?? undefined);
  } catch {
    // The browser does not know this time zone, so times are shown in its own.
  }
}

/**
 * @param {string | number} time
 * @param {keyof typeof formats} detail
 */
export const clock = (time, detail = "minutes") => formats[detail].format(new Date(time));

/** @param {string | number} time */
export const isToday = (time) => clock(time, "year") === clock(now(), "year");

/** The time on the gateway's wall clock, as in 2027-01-04T09:30:00. @param {number} time */
export const localTime = (time) => clock(time, "iso").replace(" ", "T");

/** How far the gateway's time zone is then ahead of UTC, in milliseconds. @param {number} time */
export const offsetAt = (time) =>
  Date.parse(`${localTime(time)}Z`) - Math.floor(time / 1000) * 1000;

/** @param {number} number */
export const count = (number) => number.toLocaleString("en");

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 3);
  return `${(bytes / 1000 ** power).toFixed(power && 1)} ${["B", "kB", "MB", "GB"][power]}`;
}

/** @param {number} millis */
export function duration(millis) {
  const seconds = Math.max(0, Math.round(millis / 1000));
  if (seconds < 90) return `${seconds} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600
    ? `${Math.round(seconds / 3600)} h`
    : `${Math.round(seconds / 86400)} days`;
}

/** @param {string | null} time */
export function age(time) {
  if (!time) return "never";
  const millis = now() - Date.parse(time);
  return millis < 10_000 ? "just now" : `${duration(millis)} ago`;
}

/** @type {Record<string, [string, string]>} */
const STATES = {
  open: ["closed", "open"],
  occupied: ["vacant", "occupied"],
  raining: ["dry", "raining"],
};

/** @param {string} attribute */
export const described = (attribute) => site.attributes.find(({ name }) => name === attribute);

/** @param {string} attribute */
export const unitOf = (attribute) => described(attribute)?.unit ?? "";

/** @param {string} attribute */
export const labelOf = (attribute) => described(attribute)?.label ?? attribute;

/**
 * @param {number} number
 * @param {number} minimumFractionDigits
 */
export const digits = (number, minimumFractionDigits = 0) =>
  number.toLocaleString(language, { useGrouping: false, minimumFractionDigits });

/**
 * @param {string} attribute
 * @param {Value | null | undefined} value
 */
export function shown(attribute, value, unit = unitOf(attribute)) {
  if (value == null) return "no value";
  if (typeof value === "boolean") {
    const states = described(attribute)?.states ?? STATES[attribute];
    return states?.[Number(value)] ?? (value ? attribute : `not ${attribute}`);
  }
  const text =
    typeof value === "number" ? digits(value, Number(attribute === "temperature")) : value;
  return `${text} ${unit}`.trim();
}
