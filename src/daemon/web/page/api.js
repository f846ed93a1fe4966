// Talking to the gateway, and the shapes of its answers.

/**
 * @typedef {number | boolean | string} Value
 * @typedef {[number, Value | null]} Point
 * @typedef {[number, number]} Span
 * @typedef {{name: string, kind: "number" | "boolean" | "text", unit: string, label?: string,
 *   states?: [no: string, yes: string]}} Attribute
 * @typedef {{gateway: string, version?: string, timezone: string | null, attributes: Attribute[]}} Site
 * @typedef {{attribute: string, points: Point[], unit?: string,
 *   thresholds?: [string, number][]}} Series
 * @typedef {{gateway: string, sensor: string, zone: string | null, heard: string | null,
 *   health: "online" | "faulty" | "waiting" | "silent", values: Record<string, Value>}} Sensor
 * @typedef {Sensor & {key: string, invalid: string[], why_invalid: string | null,
 *   series: Series[]}} Charted
 * @typedef {{occupant: string, profile: string, gateway: string, sensor: string, zone: string | null}} Subject
 * @typedef {Subject & {since: string, acknowledged: boolean, escalated_to?: string[],
 *   priority: "urgent" | "normal" | "low", alert: string,
 *   acknowledgement?: {by: string, time: string, note?: string}}} Raised
 * @typedef {{zone?: string, sensor?: string, reason: string | null, until: string}} Silence
 * @typedef {Subject & {id: string, kind: string, time: string, message: string}} Notice
 * @typedef {{occupant: string, profile: string, own: boolean, scope: string, when: string,
 *   raised: number, pending: number, acknowledged: number, paused_until: string | null,
 *   role?: "when" | "while" | "of", alert?: Raised}} Profile
 * @typedef {{total: number, offset: number}} Paged
 *
 * @typedef {{count: number, time: string, reason: string, input: string}} Refused
 * @typedef {{source: string, format: string, state: string, error: string | null, readings: number,
 *   last_received: string | null, refused: Refused[]}} Source
 * @typedef {{device: string, source: string, last_heard: string, values: Record<string, Value>}} Unnamed
 * @typedef {{waiting: number, delivered: number, dropped: number, last_delivery: string | null,
 *   error: string | null}} Channel
 * @typedef {{readings: number, bytes: number}} Traffic
 * @typedef {{gateway: string, state: string, since: string, problem: string | null, strategy: string,
 *   reaches: string[], sent: Traffic, received: Traffic, waiting: number, dropped: number}} Link
 * @typedef {{now: string, started: string, version: string, troubles: string[],
 *   links: Link[], silences: Silence[],
 *   counts: Record<"profiles" | "paused" | "raised" | "sensors" | Sensor["health"] | "notifications", number>,
 *   mqtt: {broker: string, embedded: boolean, connected: boolean, received: number, delivered: number, outbox: number},
 *   sources: Source[], unnamed: Unnamed[], ailing: Sensor[], raised: Raised[], recent: Notice[]}} Overview
 */

/** The gateway answered with an error, as opposed to not answering. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** The gateway gives up on a request after a minute, so one that takes longer is lost. */
export const LONGEST_WAIT = 65_000;
/** A proxy, or the gateway's server, says with these that the gateway does not answer. */
const UNANSWERED = [502, 503, 504];
/** The server's library begins with this when it refuses a query. */
const BAD_QUERY = "Failed to deserialize query string";

/** Sent with every request. The operator's page puts its login here. */
export const headers = new Headers({ "content-type": "application/json" });

/** How far the gateway's clock is ahead of this browser's. */
let skew = 0;

/** The time on the gateway's clock. */
export const now = () => Date.now() + skew;

/**
 * @param {AbortSignal | undefined} signal
 * @param {number} millis
 */
export const within = (signal, millis) =>
  AbortSignal.any([AbortSignal.timeout(millis), ...(signal ? [signal] : [])]);

/**
 * The gateway's answer, unless it is an error.
 * @param {string} path
 * @param {RequestInit} options
 */
export async function call(path, options = {}) {
  // The page's own URL may hold a password, which `fetch` refuses; its origin never does.
  const url = new URL(`api/${path}`, location.origin + location.pathname);
  const response = await fetch(url, { headers, ...options });
  const ahead = Date.parse(response.headers.get("date") ?? "") - Date.now();
  // The Date header has whole seconds only, so a smaller difference means nothing.
  skew = Math.abs(ahead) > 3000 ? ahead : 0;
  if (response.ok) return response;
  const [text, { status }] = [await response.text(), response];
  const message = text.trim().replace(BAD_QUERY, "Something is wrong with this page’s address");
  throw UNANSWERED.includes(status) ? new Error(message) : new Refusal(message, status);
}

/**
 * @param {string} path
 * @param {Record<string, string> | URLSearchParams} query
 * @param {AbortSignal} [signal]
 */
export async function get(path, query, signal) {
  const options = { signal: within(signal, LONGEST_WAIT) };
  return (await call(`${path}?${new URLSearchParams(query)}`, options)).json();
}

/** Like `get`, but gives nothing if there is no such thing. @type {typeof get} */
export const find = (path, query, signal) =>
  get(path, query, signal).catch((error) => {
    if (!(error instanceof Refusal && error.status === 404)) throw error;
  });

/**
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} [signal]
 */
export async function post(path, body, signal) {
  const options = { method: "POST", body: JSON.stringify(body) };
  return (await call(path, { ...options, signal: within(signal, LONGEST_WAIT) })).json();
}

/** What has failed, by who asked. One part's success must not hide another's failure. */
const failures = new Map();

/**
 * @param {unknown} [error] What went wrong; nothing once the gateway answers again.
 * @param {unknown} [asker]
 */
export function reportOutage(error, asker) {
  failures.delete(undefined);
  if (error) failures.set(asker, error);
  else failures.delete(asker);
  const banner = /** @type {HTMLElement} */ (document.getElementById("offline"));
  const errors = [...failures.values()];
  banner.hidden = !errors.length;
  const isRefused = errors.every((error) => error instanceof Refusal);
  const text = (isRefused && errors[0]?.message.replaceAll("`", "")) || banner.dataset.outage;
  // A screen reader would read it out again each time.
  if (banner.textContent !== text) banner.textContent = text ?? "";
}

/** On its event "now", every `keepFresh` gives up what it waits for and starts over. */
export const refreshes = new EventTarget();

/**
 * Runs `work` at once and then every so often, while the page is visible and until `ended`.
 * Returns a function that starts it over, giving up the run that is under way.
 * @param {AbortSignal} ended
 * @param {(signal: AbortSignal) => Promise<void>} work
 * @param {number} pause In milliseconds. A slow gateway is asked less often.
 */
export function keepFresh(ended, work, pause = 2000) {
  let [run, timer] = [new AbortController(), 0];
  /** @param {number} delay */
  function restart(delay = 0) {
    run.abort();
    clearTimeout(timer);
    if (ended.aborted) return reportOutage(undefined, restart);
    const { signal } = (run = new AbortController());
    timer = setTimeout(async () => {
      const began = performance.now();
      const error = await work(signal).catch((error) => error);
      if (signal.aborted) return;
      reportOutage(error, restart);
      const cost = error ? 0 : Math.min(performance.now() - began, 3000);
      if (!document.hidden) restart(Math.max(pause, 10 * cost));
    }, delay);
  }
  const untilEnded = { signal: ended };
  ended.addEventListener("abort", () => restart());
  refreshes.addEventListener("now", () => restart(), untilEnded);
  document.addEventListener("visibilitychange", () => document.hidden || restart(), untilEnded);
  restart();
  return restart;
}
