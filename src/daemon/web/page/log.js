// The log, newest first.

import { storyAddress } from "./alerts.js";
import { get, keepFresh } from "./api.js";
import { h, update } from "./dom.js";
import { clock, counted, site } from "./format.js";
import { choices, exportButton, occupantLink, title } from "./lists.js";
import {
  card,
  empty,
  filters,
  profileLink,
  quiet,
  sensorLink,
  stacked,
  state,
  table,
  withCode,
} from "./parts.js";
import { setQuery } from "./place.js";
import { rangeControl } from "./range.js";

/** @import { Span, Subject } from "./api.js" */
/**
 * @typedef {Subject & {time: string, what: string, count?: number} & Partial<Record<"kind" | "outcome" |
 *   "message" | "channel" | "label" | "client" | "error" | "by" | "via" | "note" | "reason" | "until" |
 *   "alert" | "when", string>>} Entry
 * @typedef {{window: Span, entries: Entry[], older: {before: string, skip: number} | null, damaged: boolean}} Listed
 */

/** @type {[string, string][]} */
const KINDS = [
  ["", "All"],
  ["notification", "Notifications"],
  ["delivery", "Deliveries"],
  ["ack", "Acknowledgements"],
  ["pause", "Pauses"],
  ["silence", "Silences"],
  ["change", "Changes"],
  ["trouble", "Troubles"],
];

/** The state in whose colour an entry's word is shown, if not in its own. @type {Record<string, string>} */
const LIKE = { delivered: "working", failed: "failing", dropped: "failing", trouble: "failing" };

/** @param {Entry} entry */
export function wordFor({ what, kind, outcome }) {
  const word =
    (what === "notification" ? kind : outcome) ?? (what === "ack" ? "acknowledged" : what);
  return state(LIKE[word] ?? word, word);
}

/** @param {Entry} entry */
export function sentence(entry) {
  if (entry.what === "notification") return entry.message ?? "";
  if (entry.what !== "delivery") return withCode(entry.message ?? "");
  const { kind, count, channel, label, client } = entry;
  const told = kind ? `“${kind}”` : count ? counted(count, "message") : "An attempt";
  return [told, "over", channel, label, client && `to ${client}`].filter(Boolean).join(" ");
}

/** @param {Entry} entry */
export function details({ what, by, via, note, reason, until, error, when }) {
  if (what === "notification") return "";
  const parts = [
    when,
    until && `until ${clock(until, "days")}`,
    by && `by ${by}${via ? ` via ${via}` : ""}`,
    note && `note: ${note}`,
    reason && `reason: ${reason}`,
    error && `because ${error}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @param {Entry & {owner?: string}} entry */
function row(entry) {
  const {
    time,
    occupant,
    owner = occupant,
    profile,
    sensor,
    zone,
    alert,
    gateway = site.gateway,
  } = entry;
  const story =
    alert &&
    h(
      "a",
      { class: "link", href: storyAddress({ ...entry, occupant: owner, alert }, time) },
      "Story",
    );
  const whose =
    profile && owner === occupant ? profileLink(entry) : occupant && occupantLink(occupant);
  return [
    stacked(h("time", { datetime: time }, clock(time, "seconds")), clock(time, "year")),
    stacked(sentence(entry), [wordFor(entry), " ", details(entry)]),
    stacked(whose, sensor ? sensorLink({ gateway, sensor }) : zone),
    story,
  ];
}

/** @type {import("./views.js").View} */
export function log(root, query, ended) {
  const results = h("div", { class: "stack" });
  /**
   * @param {Listed["older"]} cursor
   * @param {number} [delay]
   */
  function turnTo(cursor, delay) {
    for (const name of /** @type {const} */ (["before", "skip"])) {
      if (cursor) query.set(name, String(cursor[name]));
      else query.delete(name);
    }
    setQuery(query);
    refresh(delay);
  }
  const filter = filters(query, (delay) => turnTo(null, delay));
  /** @param {Listed} page */
  function pager({ older }) {
    /** @param {Listed["older"]} cursor */
    const turn = (cursor) => () => {
      results.querySelector("h2")?.focus();
      turnTo(cursor);
    };
    const isFirst = !query.has("before");
    return (
      (older || !isFirst) &&
      h(
        "div",
        { class: "pager" },
        quiet(older?.skip === 0 && `Searched back to ${clock(older.before, "days")}`),
        h("button", { disabled: isFirst, onclick: turn(null) }, "Newest"),
        h("button", { disabled: !older, onclick: turn(older) }, "Older"),
      )
    );
  }
  async function draw(/** @type {AbortSignal} */ signal) {
    /** @type {Listed} */
    const page = await get("log", query, signal);
    const narrowed = ["occupant", "profile", "sensor", "zone"].map((name) => {
      const text = `${name} ${query.get(name)}`;
      const props = { class: "chip", "aria-label": `Drop the filter ${text}` };
      return (
        query.has(name) &&
        h("button", { ...props, onclick: () => filter.set(name, "") }, `${text} ×`)
      );
    });
    const body = page.entries.length
      ? table(
          [
            ["Time", "moment"],
            ["What", "below"],
            ["Whose", "whose"],
            ["Story", "story"],
          ],
          page.entries.map(row),
        )
      : empty(page.older ? "Nothing so far." : "The log has nothing of the kind in this time.");
    update(
      results,
      choices("Kind", KINDS, query.get("what"), (what) => filter.set("what", what)),
      rangeControl(query, page.window, () => turnTo(null)),
      h("div", { class: "chips" }, narrowed),
      page.damaged &&
        h(
          "p",
          { class: "troubles" },
          withCode("Entries are missing from a damaged file, which `eaves log` names."),
        ),
      card(query.has("before") ? "Older entries" : "Newest entries", "", body, pager(page)),
    );
  }
  const refresh = keepFresh(ended, draw, 5000);
  root.append(title("Log", filter.search("Search the log"), exportButton("log", query)), results);
}
