// Keeps the operator's place and words through Back and reload, in the tab's own storage.

/**
 * @typedef {{mark: string, nth: number, caret?: [number | null, number | null]}} Focus
 * @typedef {{scroll: number, inner: number[], focus?: Focus}} Place
 */

const FOCUSABLE = "a, button, input, select, textarea, summary, [tabindex]";

/** @param {string} name */
export const kept = (name) => JSON.parse(sessionStorage.getItem(name) ?? "null");

/**
 * @param {string} name
 * @param {unknown} [value] Without one, what was kept is forgotten.
 */
export function keep(name, value) {
  if (value === undefined) sessionStorage.removeItem(name);
  else sessionStorage.setItem(name, JSON.stringify(value));
}

/**
 * Makes what is typed into `field` outlast the view, until `keep(name)` forgets it.
 * @template {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} F
 * @param {string} name
 * @param {F} field
 */
export function drafted(name, field) {
  field.value = kept(name) ?? field.value;
  field.addEventListener("input", () => keep(name, field.value));
  return field;
}

/**
 * Changes the address without leaving the view.
 * @param {URLSearchParams} query
 */
export function setQuery(query) {
  history.replaceState(history.state, "", `${location.hash.split("?")[0] || "#/"}?${query}`);
}

/** What an element is known by when its view has been drawn anew. @param {Element} it */
const markOf = (it) =>
  it.localName + (it.id || it.getAttribute("href") || it.ariaLabel || it.textContent?.slice(0, 80));

/** @param {string} mark */
const marked = (mark) =>
  /** @type {HTMLElement[]} */ ([...document.querySelectorAll(FOCUSABLE)]).filter(
    (it) => markOf(it) === mark,
  );

const scrollers = () => [...document.querySelectorAll(".scrolling")];

/** @param {Element | null | undefined} it */
const isField = (it) => it instanceof HTMLTextAreaElement || it instanceof HTMLInputElement;

/** The history's entry that is shown. It is unset until the view is back at its place. */
let entry = "";

export function leavePlace() {
  if (!entry) return;
  const it = /** @type {HTMLElement} */ (document.activeElement);
  const caret = isField(it) ? [it.selectionStart, it.selectionEnd] : undefined;
  const focus = it.matches(FOCUSABLE) &&
    !it.matches("main") && { mark: markOf(it), nth: marked(markOf(it)).indexOf(it), caret };
  const inner = scrollers().map((scroller) => scroller.scrollTop);
  keep(entry, { scroll: scrollY, inner, focus: focus || undefined });
  entry = "";
}

/**
 * Whether the view has all that it takes to be at that place.
 * @param {Place} place
 */
function goTo({ scroll, inner, focus }) {
  const it = focus && marked(focus.mark)[focus.nth];
  it?.focus({ preventScroll: true });
  if (isField(it) && focus?.caret?.[0] != null) it.setSelectionRange(...focus.caret);
  scrollers().forEach((scroller, index) => (scroller.scrollTop = inner[index] ?? 0));
  scrollTo(0, scroll);
  return Math.abs(scrollY - scroll) < 2 && scrollers().length >= inner.length && (it || !focus);
}

/**
 * Views fill in as answers arrive, so this tries with each change, until the operator takes over.
 * @param {HTMLElement} main
 * @param {AbortSignal} ended
 */
export function returnToPlace(main, ended) {
  const isFirst = !history.state && !sessionStorage.length;
  if (!history.state) history.replaceState(`place ${Math.random()}`, "");
  /** @type {Place} */
  const place = kept(history.state) ?? { scroll: 0, inner: [] };
  if (!isFirst && !place.focus) main.focus({ preventScroll: true });
  const [name, arrived] = [history.state, new AbortController()];
  const signal = AbortSignal.any([ended, arrived.signal]);
  function arrive() {
    entry = name;
    arrived.abort();
  }
  const attempt = () => goTo(place) && arrive();
  const changes = new MutationObserver(attempt);
  changes.observe(main, { childList: true, subtree: true });
  signal.addEventListener("abort", () => changes.disconnect());
  for (const type of ["wheel", "keydown", "pointerdown"])
    addEventListener(type, arrive, { signal });
  attempt();
}

history.scrollRestoration = "manual";
addEventListener("pagehide", leavePlace);
addEventListener("pageshow", ({ persisted }) => persisted && (entry = history.state));
