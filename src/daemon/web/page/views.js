// The views, by the path of their address.

import { editor } from "./editor.js";
import { overview } from "./overview.js";
import { profiles } from "./profiles.js";
import { sensor } from "./sensor.js";
import { sensors } from "./sensors.js";
import { sources } from "./sources.js";

/** @typedef {(root: HTMLElement, query: URLSearchParams, ended: AbortSignal) => void | Promise<void>} View */

/**
 * Each has a tab in the header, unless it is `under` another's.
 * @type {Record<string, {view: View, title: string, under?: string}>}
 */
export const VIEWS = {
  "#/": { view: overview, title: "Overview" },
  "#/sensors": { view: sensors, title: "Sensors" },
  "#/sensor": { view: sensor, title: "Sensor", under: "#/sensors" },
  "#/profiles": { view: profiles, title: "Profiles" },
  "#/profile": { view: editor, title: "New profile", under: "#/profiles" },
  "#/sources": { view: sources, title: "Sources" },
};
