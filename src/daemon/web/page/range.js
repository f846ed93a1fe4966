// Choosing the time that charts show. It is kept in the address, as `since` and `until`.

import { confirmed } from "./actions.js";
import { now } from "./api.js";
import { h } from "./dom.js";
import { localTime } from "./format.js";
import { periods, quiet } from "./parts.js";
import { setQuery } from "./place.js";

/** @import { Span } from "./api.js" */

/**
 * @param {URLSearchParams} query
 * @param {Span} window What is shown now.
 * @param {() => void} refresh
 */
export function rangeControl(query, [from, to], refresh) {
  /** @param {string} since */
  function show(since, until = "") {
    for (const [name, value] of Object.entries({ since, until })) {
      if (value) query.set(name, value);
      else query.delete(name);
    }
    setQuery(query);
    refresh();
  }
  /** @param {number} direction */
  function shift(direction) {
    const length = Math.max(to - from, 60_000);
    const end = Math.min(to + direction * length, now());
    const exact = (/** @type {number} */ time) => new Date(time).toISOString();
    show(exact(end - length), end < now() - 1000 ? exact(end) : "");
  }
  const minute = (/** @type {number} */ time) => localTime(time).slice(0, 16);
  async function choose() {
    const field = (/** @type {number} */ time) =>
      h("input", { type: "datetime-local", required: true, value: minute(time) });
    const [since, until] = [field(from), field(to)];
    since.max = minute(now());
    since.oninput = until.oninput = () =>
      until.setCustomValidity(until.value > since.value ? "" : "This must be after the start.");
    until.value = minute(Math.max(to, from + 60_000));
    const fields = [h("label", {}, "From", since), h("label", {}, "Until", until)];
    if (await confirmed("Which time is to be shown?", "Show", fields))
      show(since.value, until.value);
  }
  const isPast = query.has("until");
  const isDated = isPast || /^\d{4}-/.test(query.get("since") ?? "");
  return h(
    "div",
    { class: "tools" },
    periods(isPast ? "other" : (query.get("since") ?? ""), show),
    h(
      "div",
      { class: "chips" },
      h("button", { class: "chip", onclick: () => shift(-1) }, "Earlier"),
      h("button", { class: "chip", onclick: () => shift(1), disabled: !isPast }, "Later"),
      h("button", { class: "chip", onclick: choose }, "Other dates…"),
    ),
    isDated && quiet(`${minute(from)} to ${minute(to)}`.replaceAll("T", " ")),
  );
}
