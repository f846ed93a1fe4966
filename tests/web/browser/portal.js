// The portal on a phone, from the invitation to a push that is decrypted here and shown there.

import assert from "node:assert/strict";
import crypto from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { checkAccessible, PAGE, PHONE, press, sees, withPage } from "./open.js";

const { INVITATION, PUSH_PORT } = process.env;
const [browserKey, auth] = [crypto.createECDH("prime256v1"), crypto.randomBytes(16)];
const subscription = {
  endpoint: `http://127.0.0.1:${PUSH_PORT}/phone`,
  keys: { p256dh: browserKey.generateKeys("base64url"), auth: auth.toString("base64url") },
};

/** RFC 8291, with none of the gateway's libraries. */
function decrypt(body) {
  const [salt, sender, record] = [body.subarray(0, 16), body.subarray(21, 86), body.subarray(86)];
  const derive = (...inputs) => Buffer.from(crypto.hkdfSync("sha256", ...inputs));
  const info = Buffer.concat([Buffer.from("WebPush: info\0"), browserKey.getPublicKey(), sender]);
  const secret = derive(browserKey.computeSecret(sender), auth, info, 32);
  const key = derive(secret, salt, "Content-Encoding: aes128gcm\0", 16);
  const nonce = derive(secret, salt, "Content-Encoding: nonce\0", 12);
  const cipher = crypto
    .createDecipheriv("aes-128-gcm", key, nonce)
    .setAuthTag(record.subarray(-16));
  const padded = Buffer.concat([cipher.update(record.subarray(0, -16)), cipher.final()]);
  return padded.subarray(0, padded.lastIndexOf(2)).toString();
}

/** Chromium would subscribe at its maker's service. This gives it the server here instead. */
function subscribeLocally(subscription) {
  const made = { toJSON: () => subscription, unsubscribe: async () => true };
  PushManager.prototype.getSubscription = async () => (sessionStorage.subscribed ? made : null);
  PushManager.prototype.subscribe = async () => (sessionStorage.subscribed = made);
}

/** Nothing may be wider than the phone, and each control needs a name for a screen reader. */
async function checkView(page, devtools) {
  await checkAccessible(page);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  const { nodes } = await devtools.send("Accessibility.getFullAXTree");
  const controls = /^(button|link|switch|textbox|combobox|spinbutton|checkbox|image)$/;
  const nameless = nodes.filter((it) => controls.test(it.role?.value) && !it.name?.value);
  assert.deepEqual(nameless, []);
  assert.equal(await page.getByRole("heading", { level: 1 }).count(), 1);
}

const server = createServer().listen(PUSH_PORT, "127.0.0.1").unref();

await withPage({ ...PHONE, locale: "en-GB", permissions: ["notifications"] }, async (page) => {
  const devtools = await page.context().newCDPSession(page);
  const role = (role, name, more) => page.getByRole(role, { name, exact: true, ...more });
  const switchOn = async (name) => {
    await press(page, role("switch", name));
    await role("switch", name, { checked: true }).waitFor();
  };
  await sees(page, "To log in you need a link");
  await checkView(page, devtools);
  await page.addInitScript(subscribeLocally, subscription);
  await page.clock.install();
  await page.goto("about:blank");
  await page.goto(INVITATION);
  await role("button", "Log in on this device").waitFor();
  await checkView(page, devtools);
  await press(page, role("button", "Log in on this device"));
  await sees(page, "21.5 °C");
  assert.equal(page.url(), PAGE);
  await page.getByRole("img", { name: /^Temperature since/ }).waitFor();
  await checkView(page, devtools);
  const { errors, data } = await devtools.send("Page.getAppManifest");
  assert.deepEqual([errors, JSON.parse(data).display], [[], "standalone"]);

  await role("link", "History: desk-215").tap();
  await role("heading", "History").waitFor();
  await page.getByRole("img", { name: /^Temperature since/ }).waitFor();
  await checkView(page, devtools);

  await press(page, role("link", "Settings"));
  await switchOn("Notifications on this device");
  await checkView(page, devtools);

  await role("link", "Alerts").tap();
  await sees(page, "It would not have told you in the last week.");
  await role("spinbutton", "Too warm: above").fill("24");
  await role("switch", "Too warm").tap();
  await role("switch", "Too warm", { checked: true }).waitFor();
  const pushed = once(server, "request");
  await switchOn("Window open in the rain");
  await checkView(page, devtools);
  const [request, response] = await pushed;
  const push = decrypt(await buffer(request));
  response.writeHead(201, { connection: "close" }).end();
  assert.match(JSON.parse(push).body, /^Window open in the rain/);

  const registered = once(devtools, "ServiceWorker.workerRegistrationUpdated");
  await devtools.send("ServiceWorker.enable");
  const [{ registrationId }] = (await registered)[0].registrations;
  const origin = new URL(PAGE).origin;
  await devtools.send("ServiceWorker.deliverPushMessage", { origin, registrationId, data: push });
  const shown = await page.evaluate(async () => {
    for (const worker = await navigator.serviceWorker.ready; ;) {
      const [first] = await worker.getNotifications();
      if (first) return [first.body, first.actions[0].title];
      await new Promise((resume) => setTimeout(resume, 200));
    }
  });
  assert.deepEqual(shown, [JSON.parse(push).body, "Acknowledge"]);

  await page.goto(JSON.parse(push).acknowledge.url.replace(/\/acknowledge$/, ""));
  await checkView(page, devtools);
  await press(page, role("button", "Acknowledge"));
  await sees(page, "Acknowledged by bo.");

  await page.goto(`${PAGE}#/alerts`);
  await role("link", "New alert").tap();
  await page.getByLabel("What").selectOption("Humidity");
  await page.getByLabel("Limit").fill("40");
  await page.getByLabel("Name").fill("<img src=x onerror=alert(1)>");
  await sees(page, "It would have told you once");
  await checkView(page, devtools);
  await role("button", "Save").tap();
  await sees(page, "Humidity above 40 %");
  await sees(page, "<img src=x onerror=alert(1)>");

  await role("link", "My room").tap();
  await role("button", "Acknowledged: Window open in the rain").waitFor();
  await page.getByRole("button", { name: "Acknowledge: <img" }).tap();
  await page.getByRole("button", { name: "Acknowledged: <img" }).waitFor();

  // Neither a failed request nor one that hangs leaves a value standing as the present.
  const value = page.locator("dd", { hasText: "21.5 °C" });
  await page.context().setOffline(true);
  await value.waitFor({ state: "hidden" });
  await page.getByText("No connection").waitFor();
  await page.context().setOffline(false);
  await value.waitFor();
  await page.route("**/api/home*", () => {});
  await page.clock.fastForward(60_000);
  await value.waitFor({ state: "hidden" });
  await page.unrouteAll({ behavior: "ignoreErrors" });

  await page.goto(`${PAGE}#/alerts`);
  await page.reload();
  assert.equal(await role("spinbutton", "Too warm: above").inputValue(), "24");
  await page.getByLabel("Pause my alerts until").fill("2099-08-01");
  await role("button", "Pause").tap();
  await sees(page, "Paused until");

  await role("link", "Settings").tap();
  await page.getByLabel("Units").last().selectOption("imperial");
  await page.getByLabel("Language").last().selectOption("de");
  await sees(page, "Angemeldete Geräte");
  await checkView(page, devtools);
  await role("link", "Mein Zimmer").tap();
  await sees(page, "70,7 °F");
  const paper = () => page.evaluate(() => getComputedStyle(document.documentElement).background);
  const light = await paper();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await paper(), light);

  await role("link", "Einstellungen").tap();
  await role("button", "Abmelden: Dieses Gerät").tap();
  await sees(page, "Zum Anmelden brauchen Sie einen Link");
});
