// Shows the view that the address names, and watches whether the gateway still answers.

import { get, keepFresh, now, Refusal, refreshes, within } from "./api.js";
import { h, update } from "./dom.js";
import { age, clock, setSite, site } from "./format.js";
import { loginForm, logOut, takeLoginLink } from "./login.js";
import { leavePlace, returnToPlace } from "./place.js";
import { VIEWS } from "./views.js";

/** @import { Site } from "./api.js" */

/** A gateway that takes longer over the simplest question counts as not answering. */
const PATIENCE = 5000;
/** An older answer is not shown as the present, as after a laptop's sleep. */
const LIVE_FOR = 40_000;

const element = (/** @type {string} */ selector) =>
  /** @type {HTMLElement} */ (document.querySelector(selector));
const main = element("main");

let showing = new AbortController();
/** @type {"starting" | "logged out" | "answering" | "silent"} */
let contact = "starting";
let answeredAt = Date.now();

function clear() {
  leavePlace();
  showing.abort();
  showing = new AbortController();
  main.replaceChildren();
}

function show() {
  clear();
  const [path = "", ...rest] = location.hash.split("?");
  const [known, query] = [path in VIEWS ? path : "#/", new URLSearchParams(rest.join("?"))];
  const { view, title, under = known } = /** @type {(typeof VIEWS)[string]} */ (VIEWS[known]);
  const tabs = Object.entries(VIEWS).map(
    ([href, tab]) =>
      !tab.under && h("a", { href, "aria-current": href === under && "page" }, tab.title),
  );
  update(element("header nav"), tabs);
  element("#log-out").hidden = false;
  element("#gateway").textContent = site.gateway;
  document.title = `${query.get("key") || query.get("zone") || title} · ${site.gateway} · eaves`;
  view(main, query, showing.signal);
  returnToPlace(main, showing.signal);
}

/** While the gateway is not heard, states are marked as old, and ages keep growing. */
function showAge() {
  const isOld = contact === "answering" && Date.now() - answeredAt > LIVE_FOR;
  main.classList.toggle("stale", contact === "silent" || isOld);
  for (const time of main.querySelectorAll("time.age")) {
    const text = age(time.getAttribute("datetime"));
    if (time.textContent !== text) time.textContent = text;
  }
}

function showLogin() {
  if (contact === "logged out") return;
  clear();
  setSite({ gateway: "", timezone: null, attributes: [] });
  contact = "logged out";
  for (const part of ["header nav", "#gateway"]) element(part).replaceChildren();
  element("#log-out").hidden = true;
  document.title = "Log in · eaves";
  main.append(loginForm());
}

/** @param {Site} answer */
function heard(answer) {
  // The views' scripts are those of the version that served them.
  if (site.version && site.version !== answer.version) location.reload();
  const [wasSilent, hasChanged] = [
    contact === "silent",
    JSON.stringify(answer) !== JSON.stringify(site),
  ];
  [contact, answeredAt] = ["answering", Date.now()];
  setSite(answer);
  const since = `${clock(now(), "date")}, ${clock(now(), "seconds")}`;
  element("#offline").dataset.outage =
    `The gateway has not answered since ${since}. What you see may be out of date.`;
  if (hasChanged) show();
  else if (wasSilent) refreshes.dispatchEvent(new Event("now"));
}

element("#log-out").onclick = logOut;
takeLoginLink();
keepFresh(new AbortController().signal, async (signal) => {
  showAge();
  try {
    heard(await get("site", {}, within(signal, PATIENCE)));
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) return showLogin();
    if (contact === "answering" && !signal.aborted) contact = "silent";
    throw error;
  } finally {
    showAge();
  }
});

addEventListener("hashchange", () => {
  takeLoginLink();
  if (site.gateway) show();
});
