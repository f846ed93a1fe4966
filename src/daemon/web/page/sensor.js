// One sensor: its values and their history, and the profiles that depend on it.

import { handling, storyLink } from "./alerts.js";
import { find, keepFresh } from "./api.js";
import { chart } from "./chart.js";
import { h, update } from "./dom.js";
import { count, counted, site } from "./format.js";
import { exportButton } from "./lists.js";
import {
  address,
  ago,
  card,
  filters,
  missing,
  profileLink,
  quiet,
  stacked,
  state,
  table,
  withCode,
} from "./parts.js";
import { profileTable } from "./profiles.js";
import { rangeControl } from "./range.js";
import { latest, trail } from "./sensors.js";
import { silenceButton } from "./silences.js";

/** @import { Charted, Paged, Profile, Span } from "./api.js" */
/** @typedef {Paged & {raised: number, profiles: Profile[]}} Watchers */

/**
 * Why its values are not to be trusted, or are missing.
 * @param {Charted & {unread: string[]}} sensor
 */
function remarks({ gateway, health, invalid, why_invalid, unread }) {
  const names = invalid.map((name) => `\`${name}\``).join(" and ");
  const why = why_invalid ?? "an error code, out of range or unreadable";
  const what = `Its last ${names} was refused (${why})`;
  const fault =
    health === "faulty"
      ? `${what}, and no good value has followed, so it is faulty.`
      : `${what}. Profiles keep the value before; ten minutes without a good one make it faulty.`;
  const sources = h("a", { href: "#/sources" }, "See what was refused.");
  const items = [
    invalid.length > 0 && [...withCode(fault), " ", sources],
    health === "silent" &&
      "It has not been heard within its limit of silence, so it has no values.",
    gateway !== site.gateway &&
      `${gateway} sends a reading only when it matters to a profile, and keeps the history itself.`,
    ...unread.map(withCode),
  ];
  const given = items.filter(Boolean).map((item) => h("li", {}, item));
  return given.length > 0 && h("ul", { class: "notes" }, given);
}

/** @param {Watchers} first The first page, as the raised ones are listed first. */
function raisedCard({ raised, profiles }) {
  const rows = profiles.flatMap(({ alert }) => {
    if (!alert) return [];
    return [[stacked(profileLink(alert), handling(alert)), storyLink(alert)]];
  });
  const some = raised > rows.length && `${rows.length} of ${count(raised)}; all are listed below`;
  return (
    rows.length > 0 && card("Raised for it", some, table([["Profile"], ["Since", "end"]], rows))
  );
}

/** @type {import("./views.js").View} */
export function sensor(root, query, ended) {
  const key = query.get("key") ?? "";
  const part = () => h("div", { class: "stack" });
  const [about, raised, history, watchers] = [part(), part(), part(), part()];
  root.append(about, raised, history, watchers);
  const redraw = keepFresh(ended, async (signal) => {
    /** @type {(Charted & {window: Span, unread: string[]}) | undefined} */
    const found = await find("sensor", query, signal);
    for (const part of [raised, history, watchers]) part.hidden = !found;
    if (!found) return update(about, missing(key, "sensor"));
    const charts = found.series.map((series) =>
      h("div", { class: "card padded" }, chart(series, found.window)),
    );
    const zones = h("nav", { class: "trail", "aria-label": "Zones" }, trail(found.zone));
    update(
      about,
      h(
        "div",
        { class: "title" },
        h("div", {}, zones, h("h1", {}, key)),
        h("span", {}, state(found.health), quiet(" · last heard: ", ago(found.heard))),
      ),
      latest(found),
      remarks(found),
      h(
        "div",
        { class: "tools" },
        silenceButton({ sensor: key }),
        h(
          "a",
          { class: "button", href: address("log", { sensor: key, since: "7d" }) },
          "In the log",
        ),
        found.gateway === site.gateway &&
          exportButton(
            "readings",
            () => ({ ...Object.fromEntries(query), sensor: key }),
            "Export readings",
          ),
      ),
    );
    if (found.gateway !== site.gateway) return;
    const none = h("div", { class: "card padded quiet" }, "The archive has nothing of this time.");
    update(
      history,
      rangeControl(query, found.window, redraw),
      charts.length ? h("div", { class: "charts" }, charts) : none,
    );
  });
  const refresh = keepFresh(
    ended,
    async (signal) => {
      const offset = query.get("offset") ?? "0";
      /** @type {Watchers | undefined} */
      const page = await find("profiles", { sensor: key, offset }, signal);
      const first = page?.offset ? await find("profiles", { sensor: key }, signal) : page;
      if (!page || !first) return;
      const add = h("a", { href: address("profile", { sensor: key }) }, "New profile for it");
      update(raised, raisedCard(first));
      update(
        watchers,
        card(
          `Watched by ${counted(page.total, "profile")}`,
          add,
          page.total > 0 && profileTable(page.profiles),
          filters(query, refresh).pager(page),
        ),
      );
    },
    5000,
  );
}
