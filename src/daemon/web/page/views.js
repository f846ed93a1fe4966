// The views, by the path of their address.

import { alerts } from "./alerts.js";
import { editor } from "./editor.js";
import { incident } from "./incident.js";
import { log } from "./log.js";
import { occupant } from "./occupant.js";
import { occupants } from "./occupants.js";
import { overview } from "./overview.js";
import { points } from "./points.js";
import { profiles } from "./profiles.js";
import { rooms } from "./rooms.js";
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
  "#/alerts": { view: alerts, title: "Alerts" },
  "#/incident": { view: incident, title: "Incident", under: "#/alerts" },
  "#/rooms": { view: rooms, title: "Rooms" },
  "#/sensors": { view: sensors, title: "Sensors" },
  "#/sensor": { view: sensor, title: "Sensor", under: "#/sensors" },
  "#/profiles": { view: profiles, title: "Profiles" },
  "#/profile": { view: editor, title: "New profile", under: "#/profiles" },
  "#/occupants": { view: occupants, title: "Occupants" },
  "#/occupant": { view: occupant, title: "Occupant", under: "#/occupants" },
  "#/log": { view: log, title: "Log" },
  "#/sources": { view: sources, title: "Sources" },
  "#/points": { view: points, title: "Points", under: "#/sources" },
};
