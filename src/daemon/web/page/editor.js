// The profile editor: errors as you type, the profile in words, and its preview.

import { get, keepFresh, post, Refusal } from "./api.js";
import { h, update } from "./dom.js";
import { address, card, empty, periods, quiet, withCode } from "./parts.js";
import { explanationCard, latestCard, previewCard } from "./preview.js";
import { standing } from "./profiles.js";
import { completions, occupants, suggestions } from "./suggest.js";

/** @import { Profile } from "./api.js" */
/**
 * @typedef {{line: number, column: number, message: string}} Mistake
 * @typedef {{errors: Mistake[], words: string, refusal: string | null, exists: boolean, toml: string}} Verdict
 * @typedef {Profile & {text: string, pausable: boolean}} Stored
 */

/** Keys that a button adds, each with an example. */
const KEYS = {
  until: '"temperature < 25"',
  for: '"10m"',
  while: '[{ zone = "outdoor", when = "raining" }]',
  during: '"mon-fri 08:00-18:00"',
  repeat: '"1h"',
  message: '"It is {temperature} °C in {zone}."',
};

/** @param {string | null} sensor */
async function example(sensor) {
  const [first] = await suggestions("occupant", "");
  const home = first?.detail ? `zone = ${JSON.stringify(first.detail)}\n` : "";
  const scope = sensor ? `sensor = ${JSON.stringify(sensor)}\n` : home;
  return {
    occupant: first?.value ?? "operator",
    profile: "getting-warm",
    text: `${scope}when = "temperature > 24"\n`,
  };
}

class Editor {
  occupant = h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  name = h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  text = h("textarea", {
    id: "keys",
    rows: 7,
    autocapitalize: "off",
    spellcheck: "false",
    "aria-describedby": "verdict",
  });
  toml = h("textarea", { readonly: true, rows: 7, "aria-label": "TOML for the operator's files" });
  copyable = h(
    "details",
    {},
    h("summary", {}, "TOML for the operator’s files"),
    this.toml,
    h("button", { onclick: () => this.copy() }, "Copy"),
  );
  heading = h("div", { class: "title" });
  adders = h("div", { class: "chips" });
  judgement = h("div", { id: "verdict", "aria-live": "polite" });
  actions = h("div", { class: "tools" });
  outcome = h("span", { role: "status", class: "quiet" });
  present = h("div");
  past = h("div", { class: "stack" });
  /** The profile in force under the name in the editor. @type {Stored | undefined} */
  stored;
  /** Of the text as it stands. @type {Verdict | undefined} */
  verdict;
  /** @type {string | undefined} */
  chosen;
  /** How far back the preview looks. */
  since = "";
  isRemoving = false;
  isEdited = false;

  /**
   * @param {HTMLElement} root
   * @param {Pick<Stored, "occupant" | "profile" | "text">} start
   * @param {string | null} opened The key of the profile that was opened, unless it is a new one.
   * @param {AbortSignal} ended
   */
  constructor(root, start, opened, ended) {
    this.opened = opened;
    [this.occupant.value, this.name.value, this.text.value] = [
      start.occupant,
      start.profile,
      start.text,
    ];
    const form = h(
      "div",
      { class: "padded stack" },
      h(
        "div",
        { class: "pair" },
        h("label", {}, "Occupant", this.occupant),
        h("label", {}, "Name", this.name),
        occupants(this.occupant),
      ),
      h(
        "div",
        {},
        h("label", { for: "keys" }, "Keys, as TOML"),
        this.text,
        h("div", { class: "helpers" }, completions(this.text), this.adders),
      ),
      this.judgement,
      h("div", { class: "tools" }, this.actions, this.outcome),
      this.copyable,
    );
    root.append(
      this.heading,
      h("div", { class: "editor" }, h("section", { class: "card" }, form), this.past, this.present),
    );
    this.refresh = keepFresh(ended, (signal) => this.judge(signal), 5000);
    for (const field of [this.occupant, this.name, this.text]) {
      field.addEventListener("input", () => {
        [this.outcome.textContent, this.isRemoving, this.isEdited] = ["", false, true];
        this.refresh(120);
      });
    }
  }

  get key() {
    return `${this.occupant.value.trim()}/${this.name.value.trim()}`;
  }

  /** @param {AbortSignal} signal */
  async judge(signal) {
    const draft = { occupant: this.occupant.value, id: this.name.value, text: this.text.value };
    /** @type {Verdict} */
    const verdict = await post("check", draft, signal);
    if (!verdict.errors.length)
      this.stored = verdict.exists ? await get("profile", { key: this.key }, signal) : undefined;
    this.verdict = verdict;
    this.showVerdict(verdict);
    this.showActions();
    for (const part of [this.past, this.present])
      part.classList.toggle("outdated", verdict.errors.length > 0);
    const path = this.since ? `preview?since=${this.since}` : "preview";
    if (!verdict.errors.length) this.showPreview(await post(path, draft, signal));
  }

  /** @param {Verdict} verdict */
  showVerdict({ errors, words, refusal, toml }) {
    const mistake = (/** @type {Mistake} */ error) =>
      h(
        "li",
        {},
        error.line > 0 &&
          h("button", { class: "link", onclick: () => this.goTo(error) }, `Line ${error.line}`),
        " ",
        withCode(error.message),
      );
    this.text.ariaInvalid = String(errors.length > 0);
    update(
      this.judgement,
      errors.length
        ? h("ul", { class: "troubles" }, errors.map(mistake))
        : [
            h("p", { class: "words" }, words),
            refusal &&
              h(
                "ul",
                { class: "notes" },
                h("li", {}, "It cannot be saved here: ", withCode(refusal), "."),
              ),
          ],
    );
    if (this.toml.value !== toml) this.toml.value = toml;
    this.copyable.hidden = !toml;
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

  showActions() {
    const { stored, verdict } = this;
    const profile = `${stored?.occupant}/${stored?.profile}`;
    const saving = profile === this.opened ? "Save changes" : `Replace ${stored?.profile}`;
    const trail = h("nav", { class: "trail" }, h("a", { href: "#/profiles" }, "Profiles"));
    const title = stored ? [quiet(`${stored.occupant} / `), stored.profile] : "New profile";
    update(this.heading, h("div", {}, trail, h("h1", {}, title)), stored && standing(stored));

    /**
     * @param {string} label
     * @param {object} request
     * @param {string} done
     */
    const action = (label, request, done) =>
      h("button", { onclick: () => this.request(request, done) }, label);
    const canSave = verdict && !verdict.errors.length && !verdict.refusal;
    const save = () =>
      this.request({ put: { profile: this.key, text: this.text.value } }, "Saved, and in force.");
    const askToRemove = () => {
      this.isRemoving = true;
      this.showActions();
    };
    update(
      this.actions,
      h(
        "button",
        { class: "primary", disabled: !canSave, onclick: save },
        stored ? saving : "Save",
      ),
      stored?.own &&
        (this.isRemoving
          ? action("Really remove", { remove: { profile } }, "Removed. Save puts it back.")
          : h("button", { onclick: askToRemove }, "Remove")),
      stored?.pausable &&
        (stored.paused_until
          ? action("Resume", { pause: { subject: profile, end: "" } }, "Resumed.")
          : action("Pause for 1 h", { pause: { subject: profile, end: "1h" } }, "Paused.")),
      Boolean(stored?.raised) &&
        action("Acknowledge", { acknowledge: { profile } }, "No more reminders."),
    );
  }

  /** @param {import("./preview.js").Outcome} outcome */
  showPreview(outcome) {
    const choose = (/** @type {string} */ sensor) => {
      this.chosen = sensor;
      this.showPreview(outcome);
    };
    const period = periods(this.since, (since) => {
      this.since = since;
      this.refresh();
    });
    update(this.past, period, previewCard(outcome, this.chosen, choose), latestCard(outcome));
    update(this.present, explanationCard(outcome));
  }

  /**
   * @param {object} request
   * @param {string} done
   */
  async request(request, done) {
    const reply = await post("request", request).catch(() => ({
      error: "the gateway does not answer",
    }));
    this.outcome.textContent = reply.ok ? done : `Not done: ${reply.error}.`;
    if (reply.ok && "put" in request && this.text.isConnected) {
      [this.opened, this.isEdited] = [this.key, false];
      history.replaceState(history.state, "", address("profile", { key: this.key }));
    }
    this.isRemoving = false;
    this.refresh();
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

  /** @param {Mistake} mistake */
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

  async copy() {
    this.toml.select();
    try {
      await navigator.clipboard.writeText(this.toml.value);
      this.outcome.textContent = "Copied.";
    } catch {
      // Browsers deny the clipboard to a page that came over plain HTTP.
      this.outcome.textContent = "It is selected; copy it with your keyboard or menu.";
    }
  }
}

/** @type {import("./views.js").View} */
export async function editor(root, query, ended) {
  const key = query.get("key");
  try {
    const start = await (key ? get("profile", { key }) : example(query.get("sensor")));
    if (!ended.aborted) new Editor(root, start, key, ended);
  } catch (error) {
    const why =
      error instanceof Refusal ? "There is no such profile." : "The gateway does not answer.";
    if (!ended.aborted) root.append(card(key ?? "", "", empty(why)));
  }
}
