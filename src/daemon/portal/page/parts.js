// What several views have.

import { Refusal, post } from "../../web/page/api.js";
import { h } from "../../web/page/dom.js";
import { t } from "./words.js";

/** @import { Child } from "../../web/page/dom.js" */
/** @import { Home, Recipe, Settings } from "./words.js" */
/**
 * What a view is drawn from.
 * @typedef {object} Page
 * @property {Home} home
 * @property {Settings} settings
 * @property {boolean} isLive Whether `home` is recent enough to be shown as the present.
 * @property {URLSearchParams} query
 * @property {<T>(key: string, load: () => Promise<T>) => T | Error | undefined} remembered
 *   What `load` gave for this key. The view is drawn again when that comes.
 * @property {(work: () => Promise<unknown>) => Promise<boolean>} change
 *   Does something, shows the new state, and says whether it worked.
 * @property {() => void} redraw
 */

/** A failure whose message is for the occupant. */
export class Explained extends Error {}

/** @type {Record<number, string>} */
const ERRORS = {
  401: "link",
  409: "refused",
  413: "large",
  422: "invalid",
  424: "unsaved",
  429: "often",
  507: "full",
};

/** @param {unknown} error */
export function explain(error) {
  if (error instanceof Explained) return error.message;
  const isKnown = error instanceof Refusal && error.status in ERRORS;
  return isKnown ? t(`error-${ERRORS[error.status]}`) : t("error");
}

let toastTimer = 0;

/** Shows a line for a while, which a screen reader also reads out. */
export function toast(text = "") {
  document.getElementById("toast")?.replaceChildren(text);
  clearTimeout(toastTimer);
  if (text) toastTimer = setTimeout(() => toast(), 2000 + 80 * text.length);
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export const card = (title, ...children) =>
  h("section", { class: "card" }, h("h2", {}, title), ...children);

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const field = (label, control) => h("label", { class: "field" }, label, control);

/**
 * @param {string} name
 * @param {[value: string, label: string][]} options
 * @param {string | null} chosen
 */
export const select = (name, options, chosen) =>
  h(
    "select",
    { name },
    options.map(([value, label]) =>
      h("option", { value, selected: value === chosen, "data-key": value }, label),
    ),
  );

/**
 * @param {string} label
 * @param {boolean} isOn
 * @param {() => unknown} onclick
 */
export const toggle = (label, isOn, onclick) =>
  h(
    "button",
    { type: "button", class: "switch", role: "switch", "aria-checked": String(isOn), onclick },
    label,
  );

/** @param {HTMLFormElement} form */
export const fieldsOf = (form) =>
  Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));

/**
 * A handler that gives `use` the fields of its form.
 * @param {(fields: Record<string, string>) => unknown} use
 */
export const withFields = (use) => (/** @type {Event} */ event) => {
  event.preventDefault();
  use(fieldsOf(/** @type {HTMLFormElement} */ (event.currentTarget)));
};

/**
 * How often an alert would have told them last week.
 * @param {Page} page
 * @param {string} id
 * @param {Recipe} recipe
 */
export function lastWeek(page, id, recipe) {
  /** @type {{words: string} | Error | undefined} */
  const preview = page.remembered(JSON.stringify(recipe), () => post("preview", { id, recipe }));
  return preview instanceof Error ? explain(preview) : (preview?.words ?? "…");
}

/**
 * Whether the gateway knows no such session or link.
 * @param {unknown} error
 */
export const isUnknown = (error) => error instanceof Refusal && error.status === 401;
