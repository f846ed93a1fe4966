// The page's texts, and the shapes of the gateway's answers.

import { get, now } from "../../web/page/api.js";
import { setSite } from "../../web/page/format.js";

/** @import { Site, Value } from "../../web/page/api.js" */
/**
 * @typedef {{above?: number, below?: number, is?: boolean}} Test
 * @typedef {{attribute: string, test: Test, zone: string | null, minutes: number, hours: string,
 *   in_rain: boolean}} Recipe
 * @typedef {{sensor: string, zone: string | null, is_at_home: boolean, heard: string | null,
 *   values: [string, Value | null][]}} Sensor
 * @typedef {{id: string, title: string, alert: string, sensor: string | null, zone: string | null,
 *   since: string, acknowledged: boolean}} Raised
 * @typedef {{id: string, title: string, is_own: boolean, is_pausable: boolean,
 *   paused_until: string | null, recipe: Recipe | null}} Alert
 * @typedef {{id: string, title: string, recipe: Recipe}} Offer
 * @typedef {{home: string | null, sensors: Sensor[], omitted: number, has_rain_gauge: boolean,
 *   raised: Raised[], alerts: Alert[], ready: Offer[]}} Home
 * @typedef {{id: string, label: string, since: string, is_this: boolean, has_push: boolean}} Device
 * @typedef {{email: string | null, units: string | null, quiet_hours: string | null, muted: string[],
 *   languages: [string, string][], has_own_email: boolean, unconfirmed_email: string | null,
 *   has_webhook: boolean, push_key: string, devices: Device[]}} Settings
 * @typedef {{language: string, words: Record<string, string>, can_mail: boolean, site: Site | null}} Words
 */

/** @type {Words} */
export let spoken = { language: "en", words: {}, can_mail: false, site: null };

/**
 * @param {string} id
 * @param {Record<string, string | number>} variables
 */
export const t = (id, variables = {}) =>
  (spoken.words[id] ?? id).replace(/\{\$(\w+)\}/g, (_, name) => String(variables[name]));

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Takes the language and units that hold now. `spoken.site` then tells whether anyone is logged in. */
export async function loadWords() {
  spoken = await get("words", {});
  document.documentElement.lang = spoken.language;
  document.getElementById("offline")?.setAttribute("data-outage", t("outage"));
  if (!spoken.site) return;
  for (const attribute of spoken.site.attributes)
    attribute.label = capital(spoken.words[`label-${attribute.name}`] ?? attribute.label ?? "");
  setSite(spoken.site, spoken.language === "en" ? "en-GB" : spoken.language);
}

/** @param {string} time */
export function ago(time) {
  const seconds = Math.max(1, (now() - Date.parse(time)) / 1000);
  const format = new Intl.RelativeTimeFormat(spoken.language);
  if (seconds < 90) return format.format(-Math.round(seconds), "second");
  if (seconds < 5400) return format.format(-Math.round(seconds / 60), "minute");
  return format.format(-Math.round(seconds / 3600), "hour");
}

/** @param {number} minutes */
export function lasting(minutes) {
  const [number, unit] = minutes % 60 ? [minutes, "minute"] : [minutes / 60, "hour"];
  const time = number.toLocaleString(spoken.language, { style: "unit", unit });
  return minutes ? t("for", { time }) : t("at-once");
}
