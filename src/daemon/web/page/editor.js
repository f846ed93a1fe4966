// The profile editor: errors as you type, the profile in words, and its preview.

import { act, confirmed } from "./actions.js";
import { find, get, keepFresh, post } from "./api.js";
import { h, update } from "./dom.js";
import { Draft } from "./draft.js";
import { counted, site } from "./format.js";
import { missing, quiet, state, withCode } from "./parts.js";
import { kept, setQuery } from "./place.js";
import { explanationCard, latestCard, previewCard } from "./preview.js";
import { standing } from "./profiles.js";
import { rangeControl } from "./range.js";
import { Copyable, remarks } from "./verdict.js";

/** @import { Profile } from "./api.js" */
/** @import { Fields } from "./draft.js" */
/** @import { Outcome } from "./preview.js" */
/** @import { Origin, Verdict } from "./verdict.js" */
/** @typedef {Profile & {text: string, pausable: boolean, is_all_paused: boolean,
 *   origin: Origin | null}} Stored */

/**
 * @param {string} key
 * @param {AbortSignal} signal
 * @returns {Promise<Stored | undefined>}
 */
const inForce = (key, signal) => find("profile", { key }, signal);

/** @param {Stored} stored */
const fieldsOf = ({ occupant, profile, text }) => ({ occupant, id: profile, text });

/** @param {URLSearchParams} query */
const draftName = (query) => `draft ${query.get("key") ?? `for ${query.get("sensor") ?? ""}`}`;

/**
 * A new profile, under a name that its occupant does not have yet.
 * @param {string | null} key Of the sensor that it is for.
 * @param {AbortSignal} signal
 * @returns {Promise<Fields>}
 */
async function example(key, signal) {
  const [first] = await get("suggest", { kind: "occupant" }, signal);
  const [sensor, gateway] = key?.split("/").reverse() ?? [];
  const scope = Object.entries(key ? { gateway, sensor } : { zone: first?.detail });
  const lines = scope.map(([name, value]) => (value ? `${name} = ${JSON.stringify(value)}\n` : ""));
  const occupant = first?.value ?? "operator";
  let id = "getting-warm";
  for (let n = 2; await inForce(`${occupant}/${id}`, signal); n++) id = `getting-warm-${n}`;
  return { occupant, id, text: `${lines.join("")}when = "temperature > 24"\n` };
}

/** @param {Stored} stored */
function pauseButton({ occupant, profile, paused_until, is_all_paused }) {
  const subject = is_all_paused ? occupant : `${occupant}/${profile}`;
  const [end, done] = paused_until ? ["", "Resumed."] : ["1h", "Paused."];
  async function onclick() {
    const why = h("p", {}, "They were paused together, and so they resume together.");
    if (is_all_paused && !(await confirmed(`Resume all of ${occupant}’s profiles?`, "Resume", why)))
      return;
    await act("request", { pause: { subject, end } }, done);
  }
  const resume = is_all_paused ? `Resume all of ${occupant}’s` : "Resume";
  return h("button", { "data-key": "pause", onclick }, paused_until ? resume : "Pause for 1 h");
}

class Editor {
  heading = h("div", { class: "title" });
  judgement = h("div", { id: "verdict", "aria-live": "polite" });
  actions = h("div", { class: "tools" });
  copyable = new Copyable();
  present = h("div");
  past = h("div", { class: "stack" });
  /** What is in force under the key that was opened. @type {Stored | undefined} */
  opened;
  /** What is in force under the draft's key. @type {Stored | undefined} */
  target;
  /** Of the fields as they stand, or nothing while that is awaited. @type {Verdict | undefined} */
  verdict;
  /** Why it may never hold, as other gateways tell it. @type {string[]} */
  remoteNotes = [];
  /** The sensor or zone that the preview draws. @type {string | undefined} */
  chosen;
  isSaving = false;

  /**
   * @param {HTMLElement} root
   * @param {URLSearchParams} query
   * @param {Fields} fresh
   * @param {AbortSignal} ended
   */
  constructor(root, query, fresh, ended) {
    this.query = query;
    this.ended = ended;
    this.draft = new Draft(draftName(query), fresh, () => {
      [this.verdict, this.remoteNotes] = [undefined, []];
      this.showActions();
      this.refresh(120);
    });
    const parts = [this.draft.form(), this.judgement, this.actions, this.copyable.element];
    const form = h("section", { class: "card" }, h("div", { class: "padded stack" }, parts));
    root.replaceChildren(
      this.heading,
      h("div", { class: "editor" }, form, this.past, this.present),
    );
    this.refresh = keepFresh(ended, (signal) => this.judge(signal), 5000);
  }

  /** The key that was opened, unless this is a new profile. */
  get key() {
    return this.query.get("key");
  }

  /** Whether someone has changed the opened profile since the draft was begun. */
  get isOvertaken() {
    const { opened, draft } = this;
    return Boolean(opened?.own && ![draft.base.text, draft.text.value].includes(opened.text));
  }

  /** @param {AbortSignal} signal */
  async judge(signal) {
    if (this.isSaving) return;
    this.opened = this.key ? await inForce(this.key, signal) : undefined;
    if (this.opened && !this.draft.isEdited) this.draft.fill(fieldsOf(this.opened));
    const draft = { ...this.draft.fields, replaces: this.opened?.own ? this.key : null };
    /** @type {Verdict} */
    const verdict = await post("check", draft, signal);
    const { key, exists, errors } = verdict;
    this.target = key === this.key ? this.opened : undefined;
    if (key && key !== this.key && exists) this.target = await inForce(key, signal);
    this.verdict = verdict;
    this.showVerdict(verdict);
    for (const part of [this.past, this.present])
      part.classList.toggle("outdated", errors.length > 0);
    if (errors.length) return;
    /** @type {Outcome} */
    const outcome = await post(`preview?${this.query}`, draft, signal);
    this.remoteNotes = outcome.explanation.notes;
    this.showVerdict(verdict);
    this.showPreview(outcome);
  }

  /** @param {Verdict} verdict */
  showVerdict(verdict) {
    const { draft } = this;
    const [occupant, id] = verdict.key?.split("/") ?? [];
    [draft.occupant.readOnly, draft.id.readOnly] = [verdict.has_occupant, verdict.has_id];
    if (occupant && verdict.has_occupant) draft.occupant.value = occupant;
    if (id && verdict.has_id) draft.id.value = id;
    draft.text.ariaInvalid = String(verdict.errors.length > 0);
    const remote = this.remoteNotes.map((message) => ({ line: 0, column: 0, message }));
    const all = (this.verdict = { ...verdict, warnings: [...verdict.warnings, ...remote] });
    const theirs = h("pre", {}, h("code", {}, this.opened?.text));
    update(
      this.judgement,
      remarks(all, this.target?.origin, (remark) => draft.goTo(remark)),
      this.isOvertaken && h("div", { class: "notes" }, "Meanwhile it was changed to:", theirs),
    );
    this.copyable.show(verdict);
    this.showActions();
  }

  showActions() {
    const { opened, target, verdict, key: profile, draft } = this;
    const trail = h(
      "nav",
      { class: "trail", "aria-label": "Path" },
      h("a", { href: "#/profiles" }, "Profiles"),
    );
    const title = opened ? [quiet(`${opened.occupant} / `), opened.profile] : "New profile";
    const now = opened ? standing(opened) : profile && state("removed", `${profile} was removed`);
    update(this.heading, h("div", {}, trail, h("h1", {}, title)), now);

    /**
     * @param {string} label
     * @param {() => unknown} onclick
     */
    const button = (label, onclick) => h("button", { "data-key": label, onclick }, label);
    const canSave = verdict && !verdict.errors.length && !verdict.refusal;
    const isMoved = opened?.own && verdict?.key && verdict.key !== profile;
    const other = target && target !== opened && `Replace ${target.profile}`;
    const saving = other || (isMoved ? "Rename and save" : opened?.own ? "Save changes" : "Save");
    update(
      this.actions,
      h("button", { class: "primary", disabled: !canSave, onclick: () => this.save() }, saving),
      draft.isEdited && button("Discard changes", () => this.discard()),
      opened?.own && button("Remove", () => this.remove(opened)),
      opened?.pausable && pauseButton(opened),
      opened &&
        opened.raised > opened.acknowledged &&
        button("Acknowledge", () => act("request", { acknowledge: { profile } }, "Acknowledged.")),
      draft.isEdited && quiet("Not saved"),
    );
  }

  /** @param {Outcome} outcome */
  showPreview(outcome) {
    const choose = (/** @type {string} */ subject) => {
      this.chosen = subject;
      this.showPreview(outcome);
    };
    const range = rangeControl(this.query, outcome.window, this.refresh);
    update(this.past, range, previewCard(outcome, this.chosen, choose), latestCard(outcome));
    update(this.present, explanationCard(outcome));
  }

  async save() {
    const { opened, target, verdict, draft } = this;
    if (!verdict?.key || this.isSaving) return;
    const { key, warnings } = verdict;
    const moved = opened?.own && this.key !== key ? this.key : null;
    const concerns = [
      this.isOvertaken && "It was changed while you edited it, and that change would be lost.",
      target && target !== opened && `${key} exists, and would be replaced.`,
      moved && `${moved} would be removed, and its alerts and pause with it.`,
      ...warnings.map(({ message }) => `Warning: ${message}`),
    ].flatMap((text) => (text ? [h("p", {}, withCode(text))] : []));
    const [occupant = "", id = ""] = key.split("/");
    const saved = { occupant, id, text: draft.text.value };
    const edit = {
      seen: { [key]: target?.text ?? null, ...(moved && { [moved]: opened?.text }) },
      requests: [
        { put: { profile: key, text: saved.text } },
        ...(moved ? [{ remove: { profile: moved } }] : []),
      ],
    };
    if (concerns.length && !(await confirmed(`Save ${key}?`, "Save anyway", concerns))) return;
    const done = warnings.length
      ? `Saved, with ${counted(warnings.length, "warning")}.`
      : "Saved, and in force.";
    this.isSaving = true;
    const isDone = await act("edit", edit, done);
    this.isSaving = false;
    if (!isDone) return;
    this.query.delete("sensor");
    this.query.set("key", key);
    draft.moveTo(draftName(this.query));
    // What was typed while the gateway was saving stays a draft.
    draft.fill(saved, { ...saved, text: draft.text.value });
    if (this.ended.aborted) return;
    setQuery(this.query);
    document.title = `${key} · ${site.gateway} · eaves`;
    this.verdict = undefined;
    this.refresh();
  }

  /** @param {Stored} stored */
  async remove({ occupant, profile, text }) {
    const key = `${occupant}/${profile}`;
    const effect = h("p", {}, `${occupant} will no longer be told of this.`);
    if (!(await confirmed(`Remove ${key}?`, "Remove it", effect))) return;
    const edit = { seen: { [key]: text }, requests: [{ remove: { profile: key } }] };
    await act("edit", edit, "Removed. Save puts it back.");
  }

  async discard() {
    if (!(await confirmed("Discard what you have typed?", "Discard it"))) return;
    this.draft.fill(this.opened ? fieldsOf(this.opened) : this.draft.base);
    this.draft.text.focus();
    this.draft.text.dispatchEvent(new Event("input"));
  }
}

/** @type {import("./views.js").View} */
export function editor(root, query, ended) {
  const [key, begun] = [query.get("key"), new AbortController()];
  // This goes on until there is something to edit, so an outage only delays it.
  keepFresh(AbortSignal.any([ended, begun.signal]), async (signal) => {
    const stored = key ? await inForce(key, signal) : undefined;
    const fresh = key
      ? ((stored && fieldsOf(stored)) ?? kept(draftName(query))?.base)
      : await example(query.get("sensor"), signal);
    if (!fresh) return update(root, missing(key ?? "", "profile"));
    begun.abort();
    new Editor(root, query, fresh, ended);
  });
}
