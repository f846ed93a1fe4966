// Making and updating elements. Strings only ever become text nodes, never markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: never) => unknown)>} Props */

/** The event handlers that an update copies onto an existing element. */
const HANDLERS = ["click", "change", "input", "submit", "keydown", "focus", "blur"]
  .concat("pointerdown", "pointermove", "pointerup", "pointerleave", "pointercancel")
  .map((event) => `on${event}`);

/**
 * @template {Element} E
 * @param {E} element
 * @param {Props} props
 * @param {Child[]} children
 */
function fill(element, props, children) {
  for (const [name, value] of Object.entries(props)) {
    // A handler that happens to return false would cancel its event.
    if (typeof value === "function")
      Reflect.set(element, name, (/** @type {never} */ event) => void value(event));
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  for (const child of children.flat(2)) {
    if (child !== false && child != null)
      element.append(typeof child === "number" ? String(child) : child);
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Props} props
 * @param {Child[]} children
 */
export function h(tag, props = {}, ...children) {
  return fill(document.createElement(tag), props, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Props} props
 * @param {Child[]} children
 */
export function svg(tag, props = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);
}

/**
 * Gives `parent` these children by changing what differs, so that focus, selection and scrolling stay.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  updateChildren(parent, h("div", {}, ...children));
}

/**
 * @param {Element} shown
 * @param {Element} wanted
 */
function updateChildren(shown, wanted) {
  const news = [...wanted.childNodes];
  const keys = new Set(news.map(keyOf));
  for (const old of [...shown.childNodes]) if (!keys.has(keyOf(old))) old.remove();
  let old = shown.firstChild;
  for (const next of news) {
    if (!old || keyOf(old) !== keyOf(next)) {
      shown.insertBefore(next, old);
      continue;
    }
    const following = old.nextSibling;
    if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old instanceof Element && next instanceof Element) updateElement(old, next);
    else if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
    old = following;
  }
  while (shown.childNodes.length > news.length) shown.lastChild?.remove();
}

/**
 * A row with a key stays the same row when others come and go around it.
 * @param {Node} node
 */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/**
 * @param {Element} shown
 * @param {Element} wanted
 */
function updateElement(shown, wanted) {
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  for (const name of HANDLERS) Reflect.set(shown, name, Reflect.get(wanted, name));
  updateChildren(shown, wanted);
}
