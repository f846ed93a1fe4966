// The editor's fields. What is typed into them is kept until it is saved or discarded.

import { h, update } from "./dom.js";
import { quiet } from "./parts.js";
import { keep, kept } from "./place.js";
import { completions, occupants } from "./suggest.js";

/** @typedef {{occupant: string, id: string, text: string}} Fields */

/** Keys that a button adds, each with an example. */
const KEYS = {
  until: '"temperature < 25"',
  for: '"10m"',
  while: '[{ zone = "outdoor", when = "raining" }]',
  during: '"mon-fri 08:00-18:00"',
  repeat: '"1h"',
  message: '"It is {temperature} °C in {zone}."',
};

const PLAIN = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

export class Draft {
  occupant = h("input", { id: "occupant", ...PLAIN });
  id = h("input", { id: "name", ...PLAIN });
  text = h("textarea", { id: "keys", rows: 7, "aria-describedby": "verdict", ...PLAIN });
  adders = h("div", { class: "chips" });
  /** What the fields held before they were edited. @type {Fields} */
  base = { occupant: "", id: "", text: "" };

  /**
   * @param {string} name Under which it is kept, which tells one address from another.
   * @param {Fields} fresh What it begins with, unless something is kept.
   * @param {() => void} edited
   */
  constructor(name, fresh, edited) {
    this.name = name;
    const { base = fresh, fields = fresh } = kept(name) ?? {};
    this.fill(base, fields);
    for (const field of [this.occupant, this.id, this.text]) {
      field.addEventListener("input", () => {
        this.remember();
        edited();
      });
    }
  }

  /** @returns {Fields} */
  get fields() {
    return { occupant: this.occupant.value, id: this.id.value, text: this.text.value };
  }

  get isEdited() {
    const [now, { occupant, id, text }] = [this.fields, this.base];
    // A text area has only line feeds.
    return now.occupant !== occupant || now.id !== id || now.text !== text.replace(/\r\n?/g, "\n");
  }

  /**
   * @param {Fields} base
   * @param {Fields} fields
   */
  fill(base, fields = base) {
    this.base = base;
    for (const name of /** @type {const} */ (["occupant", "id", "text"]))
      if (this[name].value !== fields[name]) this[name].value = fields[name];
    this.remember();
  }

  remember() {
    keep(this.name, this.isEdited ? { base: this.base, fields: this.fields } : undefined);
    const isToml = !this.text.value.trimStart().startsWith("{");
    const missing = Object.entries(KEYS).filter(
      ([key]) => isToml && !new RegExp(`^\\s*${key}\\s*=`, "m").test(this.text.value),
    );
    update(
      this.adders,
      missing.map(([key, value]) =>
        h("button", { class: "chip", onclick: () => this.add(key, value) }, quiet("+"), key),
      ),
    );
  }

  /** @param {string} name */
  moveTo(name) {
    keep(this.name);
    this.name = name;
  }

  form() {
    return [
      h(
        "div",
        { class: "pair" },
        h("label", {}, "Occupant", this.occupant),
        h("label", {}, "Name", this.id),
        occupants(this.occupant),
      ),
      h(
        "div",
        {},
        h("label", { for: "keys" }, "Keys, as TOML"),
        this.text,
        h("div", { class: "helpers" }, completions(this.text), this.adders),
      ),
    ];
  }

  /**
   * @param {string} key
   * @param {string} value
   */
  add(key, value) {
    this.text.value = `${this.text.value.trimEnd()}\n${key} = ${value}\n`.trimStart();
    const end = this.text.value.length - 2;
    this.text.focus();
    this.text.setSelectionRange(value.startsWith('"') ? end - value.length + 2 : end, end);
    this.text.dispatchEvent(new Event("input"));
  }

  /** @param {{line: number, column: number}} place */
  goTo({ line, column }) {
    const lines = this.text.value.split("\n");
    const before = [
      ...lines.slice(0, line - 1),
      [...(lines[line - 1] ?? "")].slice(0, column - 1).join(""),
    ];
    const at = before.join("\n").length;
    this.text.focus();
    this.text.setSelectionRange(at, at);
  }
}
