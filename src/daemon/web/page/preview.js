// What a profile would have done, and how it stands now.

import { chart, timeline } from "./chart.js";
import { h } from "./dom.js";
import { clock, count, counted, duration } from "./format.js";
import { ago, card, empty, notices, quiet, sensorLink, state } from "./parts.js";

/** @import { Notice, Sensor, Series, Span } from "./api.js" */
/**
 * @typedef {{subject: string, times: number, spans: Span[],
 *   charts: (Series & {subject: string})[]}} Lane
 * @typedef {{text: string, value: string | null, waits_for?: string}} Term
 * @typedef {Term & {holds: boolean, of?: string, terms?: Term[]}} Comparison
 * @typedef {Sensor & {standing: string, blocking: string[], since: string | null, due: string | null,
 *   comparisons: Comparison[], until: Comparison[]}} Explained
 * @typedef {{text: string, holds: boolean, sensors: Explained[], changes_at: string | null}} Gate
 * @typedef {{in_scope: number, per_zone?: boolean,
 *   notes: string[], gates: Gate[], sensors: Explained[]}} Explanation
 * @typedef {{window: Span, counts: Record<string, number>, messages: Record<string, number>,
 *   fired: number, lanes: Lane[],
 *   latest: Notice[], caveats: string[], explanation: Explanation, is_remote: boolean,
 *   is_partial: boolean}} Outcome
 */

/** @param {Outcome} outcome */
function verdict({ counts, fired, explanation, is_partial }) {
  const times = (counts.raised ?? 0) + (counts.match ?? 0);
  const all = Object.values(counts).reduce((sum, number) => sum + number, 0);
  const scope = counted(explanation.in_scope, explanation.per_zone ? "zone" : "sensor");
  if (!times && is_partial)
    return h("strong", {}, "The preview cannot tell whether it would have fired.");
  if (!times) {
    return [
      h("strong", {}, "It would not have fired"),
      explanation.in_scope > 1 ? quiet(` for any of ${scope}.`) : ".",
    ];
  }
  const which = explanation.in_scope > 1 ? ` for ${count(fired)} of ${scope}` : "";
  return [
    h("strong", {}, `It would have fired ${times === 1 ? "once" : counted(times, "time")}`),
    quiet(`${which}, and sent ${counted(all, "notification")}.`),
  ];
}

/**
 * What would have reached people's phones.
 * @param {Outcome} outcome
 */
function burden({ counts, messages }) {
  const shares = Object.entries(messages).map(
    ([name, number]) => `${name} would have got ${counted(number, "message")}`,
  );
  const escalations = counts.escalated
    ? `, after ${counted(counts.escalated, "escalation")} with nobody acknowledging`
    : "";
  return shares.length > 0 && h("small", {}, `On a phone, ${shares.join("; ")}${escalations}.`);
}

/**
 * @param {Outcome} outcome
 * @param {string | undefined} chosen The sensor or zone that is drawn.
 * @param {(subject: string) => void} choose
 */
export function previewCard(outcome, chosen, choose) {
  const { window, lanes, caveats } = outcome;
  const shown = lanes.find(({ subject }) => subject === chosen) ?? lanes[0];
  const lane = (/** @type {Lane} */ { subject, times, spans }) =>
    h(
      "button",
      {
        class: "lane",
        "aria-pressed": String(subject === shown?.subject),
        onclick: () => choose(subject),
      },
      h("span", {}, subject),
      timeline(spans, window),
      quiet(`${count(times)} ×`),
    );
  const charts = (shown?.charts ?? []).map((series) =>
    chart(series, window, { spans: shown?.spans, of: series.subject }),
  );
  return card(
    "Preview",
    `over ${duration(window[1] - window[0])}`,
    h(
      "div",
      { class: "padded stack" },
      h("p", { class: "verdict" }, verdict(outcome)),
      burden(outcome),
      caveats.map((caveat) => h("small", {}, caveat)),
      h("div", { class: "stack" }, charts),
      h(
        "div",
        { role: "group", "aria-label": "What is drawn" },
        lanes.length > 1 && lanes.map(lane),
      ),
    ),
  );
}

/** @param {Outcome} outcome */
export const latestCard = ({ latest }) =>
  latest.length > 0 && card("What it would have sent", "the latest first", notices(latest));

/**
 * @param {boolean} holds
 * @param {import("./dom.js").Child[]} text
 */
const test = (holds, ...text) =>
  h(
    "li",
    {},
    h(
      "span",
      { class: holds ? "mark yes" : "mark", role: "img", "aria-label": String(holds) },
      holds ? "✓" : "✕",
    ),
    h("span", {}, ...text),
  );

/** @param {Term} term */
const valueOf = ({ value, waits_for }) =>
  value ?? (waits_for ? `no value; it waits for ${waits_for}` : "no value");

/** @param {Comparison} comparison */
function compared(comparison, prefix = "") {
  const { text, value, holds, of, terms = [] } = comparison;
  // A comparison of two values has become one of their difference.
  const subject = value && of && !text.startsWith(of) ? `${of} is ` : "";
  return test(
    holds,
    h("code", {}, prefix + text),
    quiet(`\u2002${subject}${valueOf(comparison)}`),
    terms.map((term) => h("small", { class: "term" }, `${term.text}: ${term.value ?? "no value"}`)),
  );
}

/** @param {Explained} sensor */
function standing({ standing, since, due, blocking }) {
  const handled = standing === "acknowledged" && ", acknowledged";
  if (since) return state(standing, ["raised ", ago(since), handled]);
  if (due) return state(standing, `raised at ${clock(due, "seconds")} if it lasts`);
  return state(standing, standing === "blocked" ? `held back: ${blocking.join(", ")}` : standing);
}

/** @param {Outcome} outcome */
export function explanationCard({ explanation, is_remote }) {
  const { gates, sensors, in_scope, per_zone } = explanation;
  const none = is_remote
    ? "Other gateways’ sensors are shown here while the profile is in force."
    : "No sensor is in its scope.";
  const gate = (/** @type {Gate} */ { text, holds, sensors: witnesses, changes_at }) => {
    const values = witnesses
      .slice(0, 1)
      .map(
        ({ sensor, comparisons }) =>
          ` ${sensor}: ${comparisons.map(({ value }) => value ?? "no value").join(", ")}`,
      );
    return test(
      holds,
      h("code", {}, text),
      quiet(values, changes_at && ` until ${clock(changes_at, "days")}`),
    );
  };
  const explained = (/** @type {Explained} */ sensor) =>
    h(
      "div",
      { class: "explained" },
      h(
        "div",
        { class: "spread" },
        per_zone ? `Zone ${sensor.zone}` : sensorLink(sensor),
        standing(sensor),
      ),
      h(
        "ul",
        { class: "tests" },
        sensor.comparisons.map((comparison) => compared(comparison)),
        sensor.until.map((comparison) => compared(comparison, "until ")),
      ),
    );
  return card(
    "Right now",
    in_scope > sensors.length &&
      `${sensors.length} of ${counted(in_scope, per_zone ? "zone" : "sensor")}`,
    gates.length > 0 &&
      h("div", { class: "explained" }, h("ul", { class: "tests" }, gates.map(gate))),
    sensors.length ? sensors.map(explained) : empty(none),
  );
}
