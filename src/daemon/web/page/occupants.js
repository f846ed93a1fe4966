// Who lives here, and how each is reached.

import { get, keepFresh } from "./api.js";
import { h, update } from "./dom.js";
import { clock, count, counted } from "./format.js";
import { choices, exportButton, occupantLink, title } from "./lists.js";
import {
  address,
  ago,
  card,
  empty,
  filters,
  quiet,
  stacked,
  state,
  table,
  withCode,
} from "./parts.js";

/** @import { Channel, Paged } from "./api.js" */
/**
 * @typedef {{occupant: string, name: string | null, home: string | null, moves_in: string | null,
 *   moves_out: string | null, standing: "unlisted" | "coming" | "present" | "left", channels: string[],
 *   statuses: Record<string, Channel>, loss: {count: number, last: string} | null, devices: number,
 *   paused_until: string | null}} Contact
 */

/** @param {Contact} contact */
export function tenancy({ standing, moves_in, moves_out }) {
  if (standing === "coming") return `moves in on ${moves_in}`;
  if (standing === "left") return "has moved out";
  if (standing === "unlisted") return "in no list";
  return moves_out ? `until ${moves_out}` : "";
}

/** @param {Contact} contact */
export const homeLink = ({ home }) =>
  home && h("a", { href: address("sensors", { zone: home }) }, home);

/** @param {Contact} contact */
export const dropped = ({ loss }) =>
  loss ? [`${counted(loss.count, "message")} dropped, the last `, ago(loss.last)] : [];

/** @param {Contact} contact */
export function reachState({ statuses, loss, paused_until, channels }) {
  const all = Object.values(statuses);
  if (all.some(({ error }) => error)) return state("failing");
  if (paused_until) return state("paused", `paused until ${clock(paused_until, "days")}`);
  if (loss) return state("failing", "lost messages");
  if (all.some(({ delivered }) => delivered)) return state("working");
  return state("idle", channels.length ? "idle" : "no channel");
}

/** @param {Contact} contact */
function row(contact) {
  const { occupant, name, channels, statuses, devices } = contact;
  const [channel, failed] = Object.entries(statuses).find(([, { error }]) => error) ?? [];
  const waiting = Object.values(statuses).reduce((sum, it) => sum + it.waiting, 0);
  const ways = [...channels, devices > 0 && `portal on ${counted(devices, "device")}`];
  return [
    stacked(occupantLink(occupant), name),
    stacked(homeLink(contact), tenancy(contact)),
    stacked(
      ways.filter(Boolean).join(", ") || quiet("–"),
      failed ? withCode(`${channel}: ${failed.error}`) : dropped(contact),
    ),
    stacked(reachState(contact), waiting > 0 && `${count(waiting)} waiting`),
  ];
}

/** @type {import("./views.js").View} */
export function occupants(root, query, ended) {
  const results = h("div", { class: "stack" });
  async function draw(/** @type {AbortSignal} */ signal) {
    /** @type {Paged & {occupants: Contact[], matters: Record<string, number>}} */
    const page = await get("occupants", query, signal);
    const none =
      "There are no occupants yet. Each has an `[occupant.NAME]` table, or a row in a sheet.";
    const body = page.total
      ? table(
          [
            ["Occupant", "name"],
            ["Home", "wide"],
            ["Reached by", "below"],
            ["State", "end"],
          ],
          page.occupants.map(row),
        )
      : empty(query.size ? "No occupant matches." : withCode(none));
    update(
      results,
      choices(
        "Shown",
        [
          ["", "All"],
          ["failing", "Failing", page.matters.failing],
          ["unreached", "Without a channel", page.matters.unreached],
          ["paused", "Paused", page.matters.paused],
        ],
        query.get("only"),
        (only) => filter.set("only", only),
      ),
      card(counted(page.total, "occupant"), "", body, filter.pager(page)),
    );
  }
  const refresh = keepFresh(ended, draw, 5000);
  const filter = filters(query, refresh);
  root.append(
    title("Occupants", filter.search("Search occupants"), exportButton("occupants", query)),
    results,
  );
}
