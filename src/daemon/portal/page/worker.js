// Shows the gateway's pushes. It keeps no copy of the page, so nothing old can pass for live.

/**
 * @typedef {{title: string, body: string, tag?: string, is_urgent: boolean, is_silent: boolean,
 *   acknowledge?: {label: string, url: string}}} Push
 */

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));

worker.addEventListener("install", () => worker.skipWaiting());

worker.addEventListener("push", (event) => {
  /** @type {Push} */
  const { title, body, tag, is_urgent, is_silent, acknowledge } = event.data?.json() ?? {};
  const options = {
    body,
    // An alert's ending takes the place of its raising.
    tag,
    renotify: Boolean(tag) && !is_silent,
    silent: is_silent,
    requireInteraction: is_urgent,
    icon: "portal/page/icon.png",
    data: acknowledge?.url,
    actions: acknowledge ? [{ action: "acknowledge", title: acknowledge.label }] : [],
  };
  event.waitUntil(worker.registration.showNotification(title, options));
});

/** @param {NotificationEvent} event */
async function respond({ action, notification }) {
  notification.close();
  if (action === "acknowledge") {
    const answer = await fetch(notification.data, { method: "POST" }).catch(() => null);
    if (answer?.ok) return;
  }
  const [open] = await worker.clients.matchAll({ type: "window" });
  await (open ? open.focus() : worker.clients.openWindow("/"));
}

worker.addEventListener("notificationclick", (event) => event.waitUntil(respond(event)));
