// This browser's subscription to the gateway's pushes.

import { Refusal, post } from "../../web/page/api.js";
import { Explained } from "./parts.js";
import { t } from "./words.js";

export const canPush = "serviceWorker" in navigator && "PushManager" in window;

/** The page's policy lets no script be loaded from a mere string. */
const policy = Reflect.get(window, "trustedTypes")?.createPolicy("worker", {
  createScriptURL: () => "worker.js",
});

async function manager() {
  await navigator.serviceWorker.register(policy?.createScriptURL("") ?? "worker.js");
  return (await navigator.serviceWorker.ready).pushManager;
}

/** A browser may renew or drop its subscription at any time, and does not tell the gateway. */
export async function reportPush() {
  await post("push", { subscription: await (await manager()).getSubscription() });
}

/** @param {string} applicationServerKey */
export async function startPush(applicationServerKey) {
  try {
    // Safari asks only in direct answer to a tap.
    await Notification.requestPermission();
    const pushes = await manager();
    // One that is left from before may have expired, or have been another person's.
    await (await pushes.getSubscription())?.unsubscribe();
    const subscription = await pushes.subscribe({ userVisibleOnly: true, applicationServerKey });
    await post("push", { subscription });
  } catch (error) {
    if (!(error instanceof Refusal)) throw new Explained(t("push-failed"));
    throw error.status === 422 ? new Explained(t("push-unknown")) : error;
  }
}
