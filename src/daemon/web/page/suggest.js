// The editor's suggestions: names and terms at the caret, and occupants.

import { get } from "./api.js";
import { h, update } from "./dom.js";
import { quiet } from "./parts.js";

/** @typedef {{value: string, detail: string}} Suggestion */
/**
 * What is being typed, and the rest of that word after the caret.
 * @typedef {{kind: "zone" | "sensor" | "gateway" | "term", typed: string, rest: string}} Place
 */

/** A key of TOML or JSON, any earlier items of its list, and the string that the caret is in. */
const OPEN_STRING = new RegExp(
  String.raw`\b(zone|per|sensor|gateway|when|until|let\.\w+)"?\s*[=:]\s*` +
    String.raw`(?:\[\s*(?:(?:"[^"\n]*"|'[^'\n]*')\s*,\s*)*)?` +
    String.raw`(?:"((?:[^"\\\n]|\\.)*)|'([^'\n]*))$`,
);
/** Where a condition has an attribute or a function. A number mostly follows a comparison. */
const TERM = /(?:^|\(|\b(?:and|or|not) |[-+*/<>=,](?=\s*[a-z]))\s*(\w*)$/i;
const OTHER_SENSOR = /\bof\s+(?:\\?"|')([^"'\\]*)$/;

/**
 * @param {Place["kind"] | "occupant"} kind
 * @param {string} q What has been typed.
 * @param {string} on The gateways whose zones or sensors are wanted, joined by "/".
 * @returns {Promise<Suggestion[]>}
 */
const suggestions = (kind, q, on = "") => get("suggest", { kind, q, on }).catch(() => []);

/**
 * @param {HTMLTextAreaElement} box
 * @returns {Place | undefined}
 */
function placeAt({ value, selectionStart }) {
  const [before, after] = [value.slice(0, selectionStart), value.slice(selectionStart)];
  const [, key, double, single] = OPEN_STRING.exec(before) ?? [];
  const [typed, name] = [double ?? single ?? "", /^[^"'\\\n]*(?=["'\\])/.exec(after)?.[0] ?? ""];
  if (key === "zone" || key === "per") return { kind: "zone", typed, rest: name };
  if (key === "sensor" || key === "gateway") return { kind: key, typed, rest: name };
  const [other, term] = key ? [OTHER_SENSOR.exec(typed)?.[1], TERM.exec(typed)?.[1]] : [];
  if (other !== undefined) return { kind: "sensor", typed: other, rest: name };
  if (term !== undefined)
    return { kind: "term", typed: term, rest: /^\w*\(?/.exec(after)?.[0] ?? "" };
}

/**
 * @param {Place} place
 * @param {HTMLTextAreaElement} box
 */
async function suggestionsAt({ kind, typed }, box) {
  if (kind !== "term") return suggestions(kind, typed, gatewaysAt(box));
  const defined = [...box.value.matchAll(/^\s*let\.(\w+)\s*=/gm)]
    .map(([, value = ""]) => ({ value, detail: "let" }))
    .filter(({ value }) => value.startsWith(typed));
  // With `per`, a value is first summed up over the zone.
  const before = box.value.slice(0, box.selectionStart);
  const isOfZone = /^\s*per\s*=/m.test(box.value) && !/\bzone_\w+\([^)\n]*$/.test(before);
  return [...defined, ...(await suggestions(kind, typed || (isOfZone ? "zone_" : "")))];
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
    const found = place ? await suggestionsAt(place, box) : [];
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
