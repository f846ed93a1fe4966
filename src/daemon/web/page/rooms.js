// Floors and rooms at a glance, coloured by a value or by what is raised.

import { get, keepFresh } from "./api.js";
import { h, update } from "./dom.js";
import { count, counted, described, shown } from "./format.js";
import { choices, exportButton, inZone, title, zoneTrail } from "./lists.js";
import { address, empty, filters, quiet } from "./parts.js";
import { silenceButton } from "./silences.js";

/**
 * @typedef {{zone: string, has_rooms: boolean, sensors: number, ailing: number, raised: number,
 *   acknowledged: number, priority: string | null, lowest: number | null, mean: number | null,
 *   highest: number | null}} Room
 * @typedef {{attributes: string[], total: number, rooms: Room[], unplaced: number}} Plan
 * @typedef {{paint: (room: Room) => [tone: string, text: string], legend: [tone: string, text: string][]}} Colouring
 */

const STEPS = 5;

/** @type {Colouring} */
const BY_ALERTS = {
  paint({ raised, acknowledged, priority, ailing }) {
    if (!raised) return ailing ? ["unknown", `${count(ailing)} ailing`] : ["", "–"];
    if (acknowledged === raised) return ["taken", `${count(raised)} taken`];
    const word = priority === "urgent" ? "urgent" : "raised";
    return [word, `${count(raised)} ${word}`];
  },
  legend: [
    ["urgent", "urgent"],
    ["raised", "raised"],
    ["taken", "all acknowledged"],
    ["unknown", "a silent or faulty sensor"],
  ],
};

/**
 * A room counts as true if any of its sensors says so.
 * @param {string} attribute
 * @returns {Colouring}
 */
const byFlag = (attribute) => ({
  paint: ({ highest }) =>
    highest === null
      ? ["unknown", "no value"]
      : [highest ? "step-4" : "", shown(attribute, highest > 0)],
  legend: [["step-4", shown(attribute, true)]],
});

/**
 * The steps span nine tenths of the rooms, so that a freezer does not make all others look alike.
 * @param {string} attribute
 * @param {Room[]} rooms
 * @returns {Colouring}
 */
function byNumber(attribute, rooms) {
  const values = rooms.flatMap(({ mean }) => mean ?? []).sort((a, b) => a - b);
  const margin = Math.floor(values.length / 20);
  const [low, high] = [values[margin] ?? 0, values.at(-1 - margin) ?? 0];
  const text = (/** @type {number} */ value) =>
    shown(attribute, Number(value.toFixed(Math.abs(value) < 100 ? 1 : 0)));
  const width = (high - low) / STEPS;
  const step = (/** @type {number} */ value) =>
    width ? Math.max(0, Math.min(Math.floor((value - low) / width), STEPS - 1)) : 2;
  return {
    paint: ({ mean }) =>
      mean === null ? ["unknown", "no value"] : [`step-${step(mean)}`, text(mean)],
    legend: Array.from({ length: width ? STEPS : 0 }, (_, at) => [
      `step-${at}`,
      at ? `from ${text(low + at * width)}` : "lower",
    ]),
  };
}

/**
 * @param {Room} room
 * @param {Colouring} colouring
 * @param {URLSearchParams} query
 */
function cell(room, colouring, query) {
  const [{ zone }, [tone, text]] = [room, colouring.paint(room)];
  const href = room.has_rooms
    ? inZone("rooms", query, zone)
    : address(room.raised && !query.has("by") ? "alerts" : "sensors", { zone });
  const name = h("span", {}, zone.slice(zone.lastIndexOf("/") + 1));
  return h("a", { class: `room ${tone}`, href, title: zone }, name, " ", h("b", {}, text));
}

/**
 * @param {Room[]} rooms
 * @param {Colouring} colouring
 * @param {URLSearchParams} query
 */
function floors(rooms, colouring, query) {
  const byFloor = Map.groupBy(rooms, ({ zone }) =>
    zone.slice(0, Math.max(zone.lastIndexOf("/"), 0)),
  );
  return [...byFloor].map(([floor, own]) =>
    h(
      "section",
      { class: "floor", "data-key": floor },
      h("h2", {}, floor ? h("a", { href: inZone("rooms", query, floor) }, floor) : "Whole site"),
      h(
        "div",
        { class: "rooms" },
        own.map((room) => cell(room, colouring, query)),
      ),
    ),
  );
}

/** @type {import("./views.js").View} */
export function rooms(root, query, ended) {
  const results = h("div", { class: "stack" });
  async function draw(/** @type {AbortSignal} */ signal) {
    const by = query.get("by");
    /** @type {Plan} */
    const plan = await get("rooms", query, signal);
    const isFlag = by && described(by)?.kind === "boolean";
    const colouring = !by ? BY_ALERTS : isFlag ? byFlag(by) : byNumber(by, plan.rooms);
    const legend = colouring.legend.map(([tone, text]) =>
      h("li", {}, h("span", { class: `swatch ${tone}` }), text),
    );
    const notes = [
      plan.rooms.some((room) => room.has_rooms) &&
        "There are many rooms, so each zone stands for those in it. ",
      plan.total > plan.rooms.length &&
        `These are the first ${count(plan.rooms.length)} of ${count(plan.total)}. `,
      plan.unplaced > 0 &&
        h(
          "a",
          { class: "link", href: "#/sources" },
          `${counted(plan.unplaced, "sensor")} without a zone`,
        ),
    ];
    update(
      results,
      choices(
        "Coloured by",
        [
          ["", "What is raised"],
          ...plan.attributes.map((it) => /** @type {[string, string]} */ ([it, it])),
        ],
        by,
        (attribute) => filters(query, refresh).set("by", attribute),
      ),
      h("ul", { class: "key", "aria-label": "Colours" }, legend),
      notes.some(Boolean) && h("p", {}, quiet(notes)),
      h(
        "div",
        { class: "card plan" },
        plan.total ? floors(plan.rooms, colouring, query) : empty("No sensor has a zone here."),
      ),
    );
  }
  const refresh = keepFresh(ended, draw, 5000);
  const silence = silenceButton({ zone: query.get("zone") ?? undefined });
  root.append(
    title(zoneTrail("rooms", "Rooms", query), silence, exportButton("rooms", query)),
    results,
  );
}
