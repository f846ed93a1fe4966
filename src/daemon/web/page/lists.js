// What the lists of alerts, rooms, occupants, points and the log have in common.

import { download } from "./actions.js";
import { now } from "./api.js";
import { h } from "./dom.js";
import { count, localTime } from "./format.js";
import { address, quiet } from "./parts.js";

/** @import { Child } from "./dom.js" */

/**
 * @param {Child} heading
 * @param {Child[]} tools
 */
export const title = (heading, ...tools) =>
  h("div", { class: "title" }, h("h1", {}, heading), h("div", { class: "tools" }, ...tools));

/**
 * Saves all that a view's filters select, not only the page that is shown.
 * @param {string} what The API's path.
 * @param {URLSearchParams | (() => Record<string, string>)} query
 */
export function exportButton(what, query, label = "Export") {
  function onclick() {
    const asked = new URLSearchParams(typeof query === "function" ? query() : query);
    // Where decimals have a comma, spreadsheets expect semicolons between the cells.
    asked.set("comma", String((0.5).toLocaleString().includes(",")));
    download(`${what}.csv`, asked, `${what}-${localTime(now()).slice(0, 10)}.csv`);
  }
  return h("button", { onclick }, label);
}

/**
 * A row of which one is chosen.
 * @param {string} label
 * @param {[value: string, text: string, count?: number][]} options
 * @param {string | null} chosen
 * @param {(value: string) => void} choose
 */
export const choices = (label, options, chosen, choose) =>
  h(
    "div",
    { class: "chips", role: "group", "aria-label": label },
    options.map(([value, text, number]) =>
      h(
        "button",
        {
          class: "chip",
          id: `${label}-${value}`.replaceAll(" ", "-"),
          "aria-pressed": String(value === (chosen ?? "")),
          onclick: () => choose(value),
        },
        text,
        number !== undefined && quiet(count(number)),
      ),
    ),
  );

/**
 * The address of a view with its filters, in another zone.
 * @param {string} view
 * @param {URLSearchParams} query
 * @param {string} zone
 */
export const inZone = (view, query, zone) =>
  address(view, { ...Object.fromEntries(query), zone, offset: "" });

/**
 * A link to each zone from the whole site down to the one that is shown.
 * @param {string} view
 * @param {string} name
 * @param {URLSearchParams} query
 */
export function zoneTrail(view, name, query) {
  const levels = query.get("zone")?.split("/") ?? [];
  /**
   * @param {string} text
   * @param {number} depth
   */
  const link = (text, depth) =>
    h("a", { href: inZone(view, query, levels.slice(0, depth).join("/")) }, text);
  return [link(name, 0), ...levels.flatMap((level, at) => [quiet(" / "), link(level, at + 1)])];
}

/**
 * The heading of a view that lies under a tab.
 * @param {[text: string, href: string]} tab
 * @param {Child} heading
 */
export const headingUnder = ([text, href], heading) =>
  h(
    "div",
    {},
    h("nav", { class: "trail", "aria-label": "Path" }, h("a", { href }, text)),
    h("h1", {}, heading),
  );

/** @param {string} occupant */
export const occupantLink = (occupant) =>
  h("a", { href: address("occupant", { key: occupant }) }, occupant);
