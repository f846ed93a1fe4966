// The editor's suggestions: zones, sensors, gateways and attributes at the caret, and occupants.

import { get } from "./api.js";
import { h, update } from "./dom.js";
import { site } from "./format.js";
import { quiet } from "./parts.js";

/** @typedef {{value: string, detail: string}} Suggestion */
/** @typedef {{kind: "zone" | "sensor" | "gateway" | "attribute", typed: string, rest: string}} Place */

/**
 * @param {Place["kind"] | "occupant"} kind
 * @param {string} typed
 * @param {string} on The gateways whose zones or sensors are wanted, joined by "/".
 * @returns {Promise<Suggestion[]>}
 */
export async function suggestions(kind, typed, on = "") {
  if (kind !== "attribute") return get("suggest", { kind, q: typed, on }).catch(() => []);
  const found = site.attributes.filter(({ name }) => name.startsWith(typed.toLowerCase()));
  return found.slice(0, 8).map(({ name, unit }) => ({ value: name, detail: unit }));
}

/**
 * What is being typed at the caret, if it is something that can be suggested.
 * @param {HTMLTextAreaElement} box
 * @returns {Place | undefined}
 */
function placeAt({ value, selectionStart }) {
  const [before, after] = [value.slice(0, selectionStart), value.slice(selectionStart)];
  const [, key, typed = ""] =
    /\b(zone|sensor|gateway|when|until)\s*=\s*(?:\[\s*(?:"[^"\n]*"\s*,\s*)*)?"([^"\n]*)$/.exec(
      before,
    ) ?? [];
  if (key === "zone" || key === "sensor" || key === "gateway")
    return { kind: key, typed, rest: /^[^"\n]*(?=")/.exec(after)?.[0] ?? "" };
  const word = key && /(?:^|\(|\b(?:and|or|not) |[-+*/<>,](?=\s*[a-z]))\s*(\w*)$/.exec(typed);
  return word
    ? { kind: "attribute", typed: word[1] ?? "", rest: /^\w*/.exec(after)?.[0] ?? "" }
    : undefined;
}

/**
 * The gateways that the scope at the caret names: that of a `while` entry, or the profile's own.
 * @param {HTMLTextAreaElement} box
 */
function gatewaysAt({ value, selectionStart }) {
  const entry = /\{[^{}]*$/.exec(value.slice(0, selectionStart));
  const scope = entry ? value.slice(entry.index).split("}")[0] : value.replace(/\{[^{}]*\}/g, "");
  const named = /\bgateway\s*=\s*(\[[^\]]*\]|"[^"\n]*"|'[^'\n]*')/.exec(scope ?? "")?.[1] ?? "";
  return [...named.matchAll(/(["'])(.*?)\1/g)].map((quoted) => quoted[2]).join("/");
}

/**
 * A row of buttons that complete what is being typed into `box`. Tab leads from the box to them.
 * @param {HTMLTextAreaElement} box
 */
export function completions(box) {
  const row = h("div", { class: "chips completions", role: "group", "aria-label": "Suggestions" });
  let asked = 0;
  async function offer() {
    const [place, turn, caret] = [placeAt(box), ++asked, box.selectionStart];
    const found = place ? await suggestions(place.kind, place.typed, gatewaysAt(box)) : [];
    if (turn !== asked) return;
    const { typed = "", rest = "" } = place ?? {};
    /** @param {string} value */
    function accept(value) {
      box.focus();
      box.setRangeText(
        JSON.stringify(value).slice(1, -1),
        caret - typed.length,
        caret + rest.length,
        "end",
      );
      box.dispatchEvent(new Event("input"));
    }
    const chips = found
      .filter(({ value }) => value !== typed + rest)
      .map(({ value, detail }) =>
        h(
          "button",
          { class: "chip", onclick: () => accept(value) },
          value,
          detail && quiet(detail),
        ),
      );
    update(row, chips);
  }
  for (const type of ["input", "click"]) box.addEventListener(type, offer);
  box.addEventListener("keyup", ({ key }) => /^Arrow|^Home|^End/.test(key) && offer());
  return row;
}

/**
 * The list of names for an input that asks for an occupant.
 * @param {HTMLInputElement} input
 */
export function occupants(input) {
  const list = h("datalist", { id: "occupants" });
  input.setAttribute("list", list.id);
  async function offer() {
    const found = await suggestions("occupant", input.value);
    update(
      list,
      found.map(({ value, detail }) => h("option", { value }, detail)),
    );
  }
  for (const type of ["input", "focus"]) input.addEventListener(type, offer);
  return list;
}
