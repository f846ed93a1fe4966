// Logging in with the gateway's token. It is kept in this origin's storage, because a cookie would
// also go to whatever listens on the machine's other ports.

import { call, headers, Refusal, refreshes, within } from "./api.js";
import { h } from "./dom.js";

const PATIENCE = 30_000;

/** @param {string} token */
const credentials = (token) =>
  `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`:${token}`)))}`;

/** @param {string | null} token */
function use(token) {
  if (token === null) headers.delete("authorization");
  else headers.set("authorization", credentials(token));
}

/** @param {string | null} token */
function keep(token) {
  if (token === null) localStorage.removeItem("token");
  else localStorage.setItem("token", token);
  use(token);
  refreshes.dispatchEvent(new Event("now"));
}

/**
 * Keeps the token once the gateway has taken it. Until then, all other requests go on with the old
 * one, so that an old link, or one that another site has made up, cannot end a good login.
 * @param {string} token
 */
async function logIn(token) {
  const authorization = credentials(token);
  await call("site", { headers: { authorization }, signal: within(undefined, PATIENCE) });
  keep(token);
}

/** @param {string} link */
const tokenIn = (link) => new URLSearchParams(link.split("#")[1]).get("login");

/** Logs in if the address is a login link, and takes the token out of the address. */
export function takeLoginLink() {
  const token = tokenIn(location.hash);
  if (!token) return;
  history.replaceState(null, "", "#/");
  if (localStorage.getItem("token") === null) keep(token);
  else logIn(token).catch(() => undefined);
}

export const logOut = () => keep(null);

export function loginForm() {
  const field = h("input", { type: "password", autocomplete: "current-password", required: true });
  const outcome = h("p", { role: "alert" });
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await logIn(tokenIn(field.value.trim()) ?? field.value.trim());
    } catch (error) {
      outcome.className = "troubles";
      outcome.textContent =
        error instanceof Refusal
          ? "That is not this gateway’s token."
          : "The gateway does not answer.";
    }
  }
  return h(
    "form",
    { class: "login card padded stack", onsubmit },
    h("h1", {}, "Log in"),
    h("p", {}, "On the gateway, ", h("code", {}, "eaves page"), " prints a link that logs you in."),
    h("label", {}, "The link, or the token", field),
    outcome,
    h("button", { class: "primary" }, "Log in"),
  );
}

use(localStorage.getItem("token"));
// Another tab has logged in or out.
addEventListener("storage", ({ key, newValue }) => key === "token" && use(newValue));
