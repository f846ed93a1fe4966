// Shows the view that the address names, and keeps it fresh.

import { get, keepFresh, reportOutage } from "../../web/page/api.js";
import { h, update } from "../../web/page/dom.js";
import { alerts } from "./alerts.js";
import { compose } from "./compose.js";
import { followed, loggedOut } from "./entry.js";
import { explain, isUnknown, toast } from "./parts.js";
import { canPush, reportPush } from "./push.js";
import { history, room } from "./room.js";
import { settings } from "./settings.js";
import { loadWords, spoken, t } from "./words.js";

/** @import { Child } from "../../web/page/dom.js" */
/** @import { Page } from "./parts.js" */
/** @import { Home, Settings } from "./words.js" */

const ASK_EVERY = 15_000;
/** An older answer is no longer shown as the present. */
const LIVE_FOR = 40_000;
const REMEMBER_FOR = 300_000;

/** @type {Record<string, [view: (page: Page) => Child[], tab: string]>} */
const VIEWS = {
  "#/history": [history, "room"],
  "#/alerts": [alerts, "alerts"],
  "#/compose": [compose, "alerts"],
  "#/settings": [settings, "settings"],
};

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const nav = /** @type {HTMLElement} */ (document.querySelector("nav"));

/** @type {{home: Home, settings: Settings} | undefined} */
let known;
/** When the latest answer was asked for. This clock also runs while a phone sleeps. */
let askedAt = 0;
let isLoaded = false;
/** @type {Map<string, {until: number, value?: unknown}>} */
const memory = new Map();

/** @type {Page["remembered"]} */
function remembered(key, load) {
  const full = [spoken.language, known?.settings.units, key].join();
  const entry = memory.get(full) ?? { until: 0 };
  if (entry.until < Date.now() && !document.hidden) {
    memory.set(full, Object.assign(entry, { until: Date.now() + REMEMBER_FOR }));
    load()
      .then((value) => Object.assign(entry, { value }))
      .catch((value) => Object.assign(entry, { value, until: Date.now() + ASK_EVERY }))
      .then(redraw);
  }
  return /** @type {never} */ (entry.value);
}

/** @type {Page["change"]} */
async function change(work) {
  try {
    await work();
  } catch (error) {
    toast(isUnknown(error) ? "" : explain(error));
    return false;
  } finally {
    await refresh(true).catch(reportOutage);
  }
  toast(spoken.site ? t("saved") : "");
  return true;
}

/** Starts anew without the link's secret, which must not stay in the browser's history. */
function leaveLink() {
  window.history.replaceState(null, "", "/");
  [known, isLoaded] = [undefined, false];
  memory.clear();
  main.replaceChildren();
  restart();
}

function redraw() {
  if (!isLoaded) return;
  const link = new URLSearchParams(location.hash.slice(1));
  const [invitation, confirmation] = [link.get("invitation"), link.get("confirmation")];
  const [path = "", query] = location.hash.split("?");
  const [view, tab] = VIEWS[path] ?? [room, "room"];
  nav.hidden = Boolean(invitation || confirmation || !spoken.site);
  main.classList.toggle("single", nav.hidden);
  if (invitation) update(main, ...followed("login", invitation, leaveLink));
  else if (confirmation) update(main, ...followed("confirm", confirmation, leaveLink));
  else if (!spoken.site) update(main, ...loggedOut());
  else if (known) {
    const isLive = Math.abs(Date.now() - askedAt) < LIVE_FOR;
    const tools = { remembered, change, redraw };
    update(main, ...view({ ...known, ...tools, isLive, query: new URLSearchParams(query) }));
  }
  nav.ariaLabel = t("pages");
  const tabLink = (/** @type {string} */ name) =>
    h("a", { href: `#/${name}`, "aria-current": name === tab && "page" }, t(name));
  update(nav, ["room", "alerts", "settings"].map(tabLink));
  document.title = `${main.querySelector("h1")?.firstChild?.textContent ?? ""} · eaves`;
}

/**
 * @param {boolean} hasChanged Whether the settings may have, too.
 * @param {AbortSignal} [signal]
 */
async function refresh(hasChanged, signal) {
  const asked = Date.now();
  try {
    if (!isLoaded) await loadWords();
    isLoaded = true;
    if (!spoken.site) return;
    const kept = !hasChanged && location.hash !== "#/settings" && known?.settings;
    /** @type {[Home, Settings]} */
    const [home, settings] = await Promise.all([
      get("home", {}, signal),
      kept || get("settings", {}, signal),
    ]);
    const hasPush = settings.devices.some((device) => device.is_this && device.has_push);
    if (!known && hasPush && canPush) reportPush().catch(console.warn);
    // An answer can overtake an earlier one.
    if (asked >= askedAt || askedAt > Date.now()) [known, askedAt] = [{ home, settings }, asked];
  } catch (error) {
    if (!signal?.aborted) askedAt = 0;
    if (!isUnknown(error)) throw error;
    spoken.site = null;
  } finally {
    redraw();
  }
}

const restart = keepFresh(new AbortController().signal, (it) => refresh(false, it), ASK_EVERY);

addEventListener("hashchange", () => {
  main.replaceChildren();
  redraw();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
  restart();
});
addEventListener("online", () => restart());
addEventListener("offline", () => restart());
document.addEventListener("visibilitychange", redraw);
setInterval(() => document.hidden || redraw(), 5000);
// A request can hang for minutes on a poor network.
setInterval(() => {
  if (document.hidden || !spoken.site || Date.now() - askedAt < LIVE_FOR) return;
  reportOutage(true);
  restart();
}, LIVE_FOR / 2);
