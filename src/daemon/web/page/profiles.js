// The list of profiles.

import { get, keepFresh } from "./api.js";
import { h, update } from "./dom.js";
import { clock, count, counted } from "./format.js";
import { card, empty, filters, profileLink, quiet, state, table } from "./parts.js";

/** @import { Paged, Profile } from "./api.js" */

/** @param {Profile} profile */
export function standing({ raised, pending, acknowledged, paused_until, role }) {
  const many = (/** @type {number} */ number) => (number > 1 ? ` for ${count(number)}` : "");
  if (paused_until) return state("paused", `paused until ${clock(paused_until, "days")}`);
  if (raised && acknowledged >= raised) return state("acknowledged", `acknowledged${many(raised)}`);
  if (raised) {
    const some = acknowledged ? `, ${count(acknowledged)} acknowledged` : "";
    return state("raised", `raised${many(raised)}${some}`);
  }
  if (pending) return state("pending", `raised${many(pending)} if it lasts`);
  return role && role !== "when" ? quiet("reads it in ", h("code", {}, role)) : state("idle");
}

/** @param {Profile[]} list */
export const profileTable = (list) =>
  table(
    [
      ["Profile", "name"],
      ["When", "below"],
      ["Where", "wide"],
      ["Made by", "wide"],
      ["Now", "end"],
    ],
    list.map((profile) => [
      profileLink(profile),
      h("code", {}, profile.when),
      profile.scope,
      quiet(profile.own ? "occupant" : "operator"),
      standing(profile),
    ]),
  );

/** @type {import("./views.js").View} */
export function profiles(root, query, ended) {
  const results = h("div");
  const refresh = keepFresh(
    ended,
    async (signal) => {
      /** @type {Paged & {profiles: Profile[]}} */
      const page = await get("profiles", query, signal);
      const body = page.total
        ? profileTable(page.profiles)
        : empty(query.size ? "No profile matches." : "There are no profiles yet.");
      update(results, card(counted(page.total, "profile"), "", body, filter.pager(page)));
    },
    5000,
  );
  const filter = filters(query, refresh);
  const tools = h(
    "div",
    { class: "tools" },
    filter.search("Search profiles"),
    filter.toggle("active", "Raised or paused"),
    h("a", { class: "button primary", href: "#/profile" }, "New profile"),
  );
  root.append(h("div", { class: "title" }, h("h1", {}, "Profiles"), tools), results);
}
