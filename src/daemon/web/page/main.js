// Shows the view that the address names.

import { get, reportOutage } from "./api.js";
import { editor } from "./editor.js";
import { setSite, site } from "./format.js";
import { overview } from "./overview.js";
import { profiles } from "./profiles.js";
import { sensor, sensors } from "./sensors.js";
import { sources } from "./sources.js";

/** @typedef {(root: HTMLElement, query: URLSearchParams, ended: AbortSignal) => void | Promise<void>} View */
/** @typedef {[view: View, tab: string, title: string]} Page */

/** @type {Page} */
const HOME = [overview, "#/", "Overview"];
/** @type {Map<string, Page>} */
const PAGES = new Map([
  ["#/sensors", [sensors, "#/sensors", "Sensors"]],
  ["#/sensor", [sensor, "#/sensors", "Sensor"]],
  ["#/profiles", [profiles, "#/profiles", "Profiles"]],
  ["#/profile", [editor, "#/profiles", "Profile"]],
  ["#/sources", [sources, "#/sources", "Sources"]],
]);

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let showing = new AbortController();

function show() {
  const [path = "", ...query] = location.hash.split("?");
  const [view, tab, title] = PAGES.get(path) ?? HOME;
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.getAttribute("href") === tab ? "page" : null;
  }
  document.title = `${title} · ${site.gateway} · eaves`;
  showing.abort();
  showing = new AbortController();
  main.replaceChildren();
  view(main, new URLSearchParams(query.join("?")), showing.signal);
}

async function start() {
  try {
    setSite(await get("site", {}));
  } catch (error) {
    reportOutage(error);
    setTimeout(start, 2000);
    return;
  }
  document.getElementById("gateway")?.append(site.gateway);
  show();
  addEventListener("hashchange", () => {
    main.focus({ preventScroll: true });
    show();
  });
}

start();
