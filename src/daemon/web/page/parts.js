// The pieces that several views are made of.

import { h } from "./dom.js";
import { age, clock, count, isToday, shown, site } from "./format.js";
import { setQuery } from "./place.js";

/** @import { Child } from "./dom.js" */
/** @import { Notice, Paged, Profile, Sensor, Value } from "./api.js" */

const PAGE = 50;

/** @type {Record<string, string>} */
const TONES = {
  online: "good",
  connected: "good",
  listening: "good",
  cleared: "good",
  holds: "good",
  raised: "warm",
  reminder: "warm",
  match: "warm",
  pending: "warm",
  acknowledged: "warm",
  silent: "bad",
  faulty: "bad",
  disconnected: "bad",
  up: "good",
  down: "bad",
  refused: "bad",
  failing: "bad",
  working: "good",
};

/**
 * @param {string} page
 * @param {Record<string, string>} query
 */
export const address = (page, query) =>
  `#/${page}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;

/**
 * A state as a coloured dot and a word.
 * @param {string} name
 * @param {Child} text
 */
export const state = (name, text = name) =>
  h("span", { class: `state ${TONES[name] ?? ""}` }, text);

/** @param {Child[]} children */
export const quiet = (...children) => h("span", { class: "quiet" }, ...children);

/**
 * How long ago that was. It keeps counting while the gateway does not answer.
 * @param {string | null} time
 */
export const ago = (time) => h("time", { class: "age", datetime: time }, age(time));

/**
 * The gateway's messages put code between backticks.
 * @param {string} message
 */
export const withCode = (message) =>
  message.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

/**
 * A list with a button before it that takes the keyboard past its links.
 * @param {HTMLElement} list
 */
export function skippable(list) {
  /** @param {MouseEvent} event */
  function skip({ currentTarget }) {
    const end = /** @type {HTMLElement} */ (currentTarget).parentElement?.lastElementChild;
    /** @type {HTMLElement} */ (end).focus();
  }
  const hidden = list.querySelectorAll("a, button").length < 8;
  return h(
    "div",
    { class: "list" },
    h("button", { class: "skip", hidden, onclick: skip }, "Skip this list"),
    list,
    h("div", { tabindex: -1 }),
  );
}

/** @param {Child[]} children */
export const empty = (...children) => h("p", { class: "empty" }, ...children);

/**
 * The whole of a view whose subject does not exist.
 * @param {string} name
 * @param {string} kind
 */
export const missing = (name, kind) => [
  h("h1", {}, name || "Not found"),
  h("p", {}, `There is no such ${kind}. It may have been renamed or removed.`),
];

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} body
 */
export const card = (title, aside, ...body) =>
  h(
    "section",
    { class: "card", "data-key": title.replace(/[\d,]+/, "") },
    h("div", { class: "card-head" }, h("h2", { tabindex: -1 }, title), quiet(aside)),
    ...body,
  );

/**
 * On a phone each row becomes a block, and columns of the class `wide` are left out.
 * @param {[title: string, classes?: string][]} columns
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
  const titles = columns.map(([title, classes]) =>
    h("th", { scope: "col", class: classes }, title),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      row.map((cell, index) => h("td", { class: columns[index]?.[1] }, cell)),
    ),
  );
  for (const row of body) row.dataset.key = [...row.querySelectorAll("a")].join();
  return skippable(h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, body)));
}

/**
 * Two lines of text, the second in a fainter style.
 * @param {Child} first
 * @param {Child} second
 */
export const stacked = (first, second) =>
  h("div", { class: "stacked" }, h("div", {}, first), h("small", {}, second));

/** @param {Pick<Sensor, "gateway" | "sensor">} subject */
export function sensorLink({ gateway, sensor }) {
  const key = gateway === site.gateway ? sensor : `${gateway}/${sensor}`;
  return h("a", { href: address("sensor", { key }) }, key);
}

/** @param {Pick<Profile, "occupant" | "profile">} subject */
export const profileLink = ({ occupant, profile }) =>
  h(
    "a",
    { href: address("profile", { key: `${occupant}/${profile}` }) },
    quiet(`${occupant} / `),
    profile,
  );

/** @param {Record<string, Value>} values */
export function readings(values) {
  const items = site.attributes.flatMap(({ name, kind }) => {
    const value = values[name];
    if (value === undefined || !Object.hasOwn(values, name)) return [];
    const needsName =
      kind !== "boolean" &&
      !["temperature", "humidity", "co2", "pressure", "rain_rate"].includes(name);
    const classes = value === false ? "quiet" : null;
    return [
      h("li", { title: name, class: classes }, needsName && quiet(`${name} `), shown(name, value)),
    ];
  });
  return h("ul", { class: "readings" }, items);
}

/**
 * Prevents a line break between a number and its unit.
 * @param {string} text
 */
const unbroken = (text) => text.replace(/(\d) (?=[°%])/g, "$1\u00a0");

/** @param {Notice[]} list */
export function notices(list) {
  const item = (/** @type {Notice} */ notice) =>
    h(
      "li",
      { "data-key": notice.id },
      h(
        "time",
        { datetime: notice.time },
        !isToday(notice.time) && h("div", {}, clock(notice.time, "date")),
        clock(notice.time, "seconds"),
      ),
      stacked(unbroken(notice.message), [state(notice.kind), " ", profileLink(notice)]),
    );
  return skippable(h("ol", { class: "notices" }, list.map(item)));
}

/** How far back a chart or a preview can look, as the API's `since`. */
const PERIODS = { Day: "", Week: "7d", Month: "31d", Year: "365d" };

/**
 * @param {string} chosen
 * @param {(since: string) => void} choose
 */
export const periods = (chosen, choose) =>
  h(
    "div",
    { class: "chips", role: "group", "aria-label": "Time shown" },
    Object.entries(PERIODS).map(([label, since]) =>
      h(
        "button",
        { class: "chip", "aria-pressed": String(since === chosen), onclick: () => choose(since) },
        label,
      ),
    ),
  );

/**
 * The filters of a list, which are kept in the address so that going back finds them again.
 * @param {URLSearchParams} query
 * @param {(delay?: number) => void} refresh
 */
export function filters(query, refresh) {
  /**
   * @param {string} name
   * @param {string} value
   */
  function set(name, value, delay = 0) {
    query.delete("offset");
    if (value) query.set(name, value);
    else query.delete(name);
    setQuery(query);
    refresh(delay);
  }
  return {
    set,
    /** @param {string} label */
    search(label) {
      const box = h("input", {
        type: "search",
        placeholder: label,
        "aria-label": label,
        value: query.get("q"),
      });
      box.oninput = () => set("q", box.value, 100);
      return box;
    },
    /**
     * @param {string} name
     * @param {string} label
     */
    toggle(name, label) {
      const box = h("input", { type: "checkbox", checked: query.has(name) });
      box.onchange = () => set(name, box.checked ? "true" : "");
      return h("label", { class: "toggle" }, box, label);
    },
    /** @param {Paged} page */
    pager({ total, offset }) {
      /**
       * @param {string} label
       * @param {number} to
       */
      function step(label, to) {
        /** @param {MouseEvent} event */
        function onclick({ currentTarget }) {
          // Another page is read from its top.
          /** @type {Element} */ (currentTarget).closest(".card")?.querySelector("h2")?.focus();
          set("offset", String(to));
        }
        return h("button", { disabled: to < 0 || to >= total, onclick }, label);
      }
      const range = `${count(offset + 1)}–${count(Math.min(offset + PAGE, total))} of ${count(total)}`;
      return (
        total > PAGE &&
        h(
          "div",
          { class: "pager" },
          quiet(range),
          step("Previous", offset - PAGE),
          step("Next", offset + PAGE),
        )
      );
    },
  };
}
