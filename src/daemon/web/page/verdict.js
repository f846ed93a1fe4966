// What the gateway says of a draft: its errors and warnings, its meaning, and its table for a file.

import { copy } from "./actions.js";
import { h, update } from "./dom.js";
import { count } from "./format.js";
import { withCode } from "./parts.js";

/**
 * @typedef {{line: number, column: number, message: string}} Remark
 * @typedef {{errors: Remark[], warnings: Remark[], key: string | null, has_id: boolean,
 *   has_occupant: boolean, words: string, refusal: Remark | null, exists: boolean,
 *   toml: string | null}} Verdict
 * @typedef {{file: string, line: number, profiles: number}} Origin
 */

/** @param {Origin} origin */
function whereItIs({ file, line, profiles }) {
  const shared =
    profiles > 1
      ? ` That table makes ${count(profiles)} profiles, and a change to it changes them all.`
      : "";
  return `This profile is the operator's, and is changed at line ${line} of \`${file}\`.${shared}`;
}

/**
 * @param {Verdict} verdict
 * @param {Origin | null | undefined} origin Of the profile that has the draft's name.
 * @param {(remark: Remark) => void} goTo
 */
export function remarks({ errors, warnings, words, refusal }, origin, goTo) {
  const item = (/** @type {string} */ prefix) => (/** @type {Remark} */ remark) =>
    h(
      "li",
      {},
      remark.line > 0 &&
        h("button", { class: "link", onclick: () => goTo(remark) }, `Line ${remark.line}`),
      ` ${prefix}`,
      withCode(remark.message),
    );
  if (errors.length) return h("ul", { class: "troubles" }, errors.map(item("")));
  const obstacle = origin
    ? h("li", {}, withCode(whereItIs(origin)))
    : refusal && item("It cannot be saved here: ")(refusal);
  return [
    h("p", { class: "words" }, words),
    warnings.length > 0 && h("ul", { class: "notes warnings" }, warnings.map(item("Warning: "))),
    obstacle && h("ul", { class: "notes" }, obstacle),
  ];
}

/** The draft as a table to copy. */
export class Copyable {
  toml = h("textarea", { readonly: true, rows: 7, "aria-label": "TOML for the operator's files" });
  button = h("button", { onclick: () => copy(this.toml) }, "Copy");
  reason = h("small");
  element = h(
    "details",
    { hidden: true },
    h("summary", {}, "TOML for the operator’s files"),
    this.reason,
    this.toml,
    this.button,
  );

  /** @param {Verdict} verdict */
  show({ errors, toml }) {
    if (this.toml.value !== toml) this.toml.value = toml ?? "";
    this.element.hidden = errors.length > 0;
    this.toml.hidden = this.button.hidden = !toml;
    const why = "A table for this one profile would drop the others, so edit the one in the file.";
    update(this.reason, !toml && why);
  }
}
