// Changing something at the gateway: asking first, and saying truly how it went.

import { call, post, Refusal, refreshes, within } from "./api.js";
import { h } from "./dom.js";
import { withCode } from "./parts.js";

/** @import { Child } from "./dom.js" */

const PATIENCE = 15_000;
const SHOWN_FOR = 8000;
/** The change is in force, and the disk has refused it. */
const NOT_STORED = 507;

const outcome = /** @type {HTMLElement} */ (document.getElementById("outcome"));
let fading = 0;

/**
 * Says how an action went. A failure stays until it is closed, or the next action.
 * @param {string} text
 * @param {"done" | "failed" | "waiting"} kind
 */
export function tell(text, kind = "done") {
  clearTimeout(fading);
  const close = () => outcome.replaceChildren();
  outcome.className = kind;
  outcome.replaceChildren(...(text ? withCode(text) : []));
  if (kind === "failed") outcome.append(h("button", { class: "link", onclick: close }, "Close"));
  if (kind === "done") fading = setTimeout(close, SHOWN_FOR);
}

/** @param {unknown} error */
function failure(error) {
  if (!(error instanceof Refusal))
    return "The gateway did not answer, so this may or may not have been done.";
  return error.status === NOT_STORED ? error.message : `Not done: ${error.message}.`;
}

/**
 * Posts a change, tells how it went, and refreshes the view. Returns the answer if it was done.
 * @param {string} path
 * @param {object} body
 * @param {string} done What to say then.
 * @param {number} patience In milliseconds. What waits for a mail server needs more.
 */
export async function act(path, body, done, patience = PATIENCE) {
  tell("Waiting for the gateway…", "waiting");
  try {
    const answer = await post(path, body, within(undefined, patience));
    if (answer?.ok === false) throw new Refusal(answer.error, 422);
    tell(done);
    return answer ?? {};
  } catch (error) {
    tell(failure(error), "failed");
  } finally {
    refreshes.dispatchEvent(new Event("now"));
  }
}

/**
 * Saves an answer as a file. A plain link would not carry the login.
 * @param {string} path
 * @param {Record<string, string> | URLSearchParams} query
 * @param {string} name
 */
export async function download(path, query, name) {
  tell(`Fetching ${name}…`, "waiting");
  try {
    const response = await call(`${path}?${new URLSearchParams(query)}`);
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    tell("");
  } catch (error) {
    tell(error instanceof Refusal ? failure(error) : "The download broke off.", "failed");
  }
}

/**
 * Asks before something is destroyed or overwritten. Neither a double click nor a held key says yes.
 * @param {string} question
 * @param {string} yes The label of the button that goes ahead.
 * @param {Child[]} details Text, or fields to fill in.
 * @returns {Promise<boolean>}
 */
export function confirmed(question, yes, ...details) {
  const dialog = h("dialog", { "aria-label": question });
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const onclick = (/** @type {MouseEvent} */ event) => event.detail > 1 && event.preventDefault();
  const onkeydown = (/** @type {KeyboardEvent} */ event) =>
    event.repeat && event.key === "Enter" && event.preventDefault();
  const form = h(
    "form",
    { method: "dialog", class: "stack", onclick, onkeydown },
    h("h2", {}, question),
    ...details,
    h("div", { class: "tools" }, cancel, h("button", { class: "primary", value: "yes" }, yes)),
  );
  dialog.append(form);
  document.body.append(dialog);
  dialog.showModal();
  addEventListener("hashchange", () => dialog.close(), { once: true });
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

/** @param {HTMLTextAreaElement} field */
export async function copy(field) {
  field.select();
  // Only the older call is there for a page that came over plain HTTP.
  const isCopied = await (navigator.clipboard?.writeText(field.value).then(
    () => true,
    () => false,
  ) ?? document.execCommand("copy"));
  tell(isCopied ? "Copied." : "It is selected; copy it with your keyboard or menu.");
}
