// Starting, changing and ending a silence.

import { act, confirmed } from "./actions.js";
import { get } from "./api.js";
import { h, update } from "./dom.js";
import { clock } from "./format.js";
import { card, quiet, stacked, table } from "./parts.js";
import { drafted, keep } from "./place.js";

/** @import { Silence } from "./api.js" */
/** @typedef {Pick<Silence, "zone" | "sensor">} Scope */

/** @param {Scope} scope */
const named = ({ zone, sensor }) => (zone ? `zone ${zone}` : `sensor ${sensor}`);

/**
 * A field for a zone, which suggests those that there are.
 * @param {string} draft
 */
function zoneField(draft) {
  const options = h("datalist", { id: "zones" });
  const field = drafted(draft, h("input", { required: true, list: "zones", autocomplete: "off" }));
  async function suggest() {
    /** @type {{value: string}[]} */
    const found = await get("suggest", { kind: "zone", q: field.value }).catch(() => []);
    update(
      options,
      found.map(({ value }) => h("option", { value })),
    );
  }
  field.oninput = field.onfocus = suggest;
  return { field, label: h("label", {}, "Zone", field, options) };
}

/**
 * Asks for how long and why, and for a zone if the scope has none.
 * @param {Scope & Partial<Silence>} scope With `until`, it is a silence in force.
 */
async function askToSilence({ zone, sensor, until, reason }) {
  const draft = (/** @type {string} */ part) => `silence ${zone}|${sensor} ${part}`;
  const where = zone || sensor ? undefined : zoneField(draft("zone"));
  const end = drafted(draft("end"), h("input", { required: true, value: "2h" }));
  const why = drafted(draft("reason"), h("input", { maxlength: 500, value: reason }));
  const isWanted = await confirmed(
    where ? "Silence a zone?" : `Silence ${named({ zone, sensor })}?`,
    "Silence it",
    h("p", {}, "What is raised there lapses, and nothing is raised there until the silence ends."),
    where?.label,
    h("label", {}, "For how long, such as 2h, or until when, such as 2027-08-01 17:00", end),
    h("label", {}, "Reason", why),
  );
  if (!isWanted) return;
  const scope = where ? { zone: where.field.value } : { zone, sensor };
  const change = { ...scope, end: end.value, reason: why.value, seen: until };
  if (await act("silence", change, `The ${named(scope)} is silenced.`))
    ["zone", "end", "reason"].forEach((part) => keep(draft(part)));
}

/** @param {Silence} silence */
async function askToEnd({ zone, sensor, until }) {
  const name = named({ zone, sensor });
  const effect = h("p", {}, "Whatever holds there is raised at once, and people are told.");
  if (await confirmed(`End the silence of ${name}?`, "End it", effect))
    await act("silence", { zone, sensor, seen: until }, `The ${name} is watched again.`);
}

/** @param {Scope} scope */
export const silenceButton = (scope) =>
  h("button", { onclick: () => askToSilence(scope) }, "Silence…");

/** @param {Silence[]} silences */
export function silencesCard(silences) {
  const rows = silences.map((silence) => {
    /**
     * @param {string} text
     * @param {(silence: Silence) => unknown} ask
     */
    const button = (text, ask) =>
      h(
        "button",
        { "aria-label": `${text} the silence of ${named(silence)}`, onclick: () => ask(silence) },
        text,
      );
    return [
      stacked(silence.zone ? `Zone ${silence.zone}` : `Sensor ${silence.sensor}`, silence.reason),
      quiet(`until ${clock(silence.until, "days")}`),
      h("div", { class: "actions" }, button("Change", askToSilence), button("End", askToEnd)),
    ];
  });
  const columns = /** @type {[string, string?][]} */ ([
    ["Where"],
    ["Until", "below"],
    ["Actions", "end"],
  ]);
  return rows.length > 0 && card("Silenced", "", table(columns, rows));
}
