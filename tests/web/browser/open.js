// Opens the page under test in the Chromium on PATH, or in the one that CHROMIUM names.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import axe from "axe-core";
import { chromium } from "playwright-core";

export const { PAGE, TOKEN } = process.env;
export const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

/** With FROM_SOURCE set, scripts and styles come from the source tree, so a change needs no build. */
const serveFromSource = (page) =>
  page.route(/\.(js|css)$/, (route) => {
    const { pathname } = new URL(route.request().url());
    const file = pathname.includes("/page/") ? pathname : `/web/page${pathname}`;
    return route.fulfill({ path: `${import.meta.dirname}/../../../src/daemon${file}` });
  });

/**
 * Runs `visit`, and fails on a script error, a broken policy, a dialog or a request to elsewhere.
 * It starts at `start`, which by default is the login link. `args` are Chromium's.
 */
export async function withPage({ start, args = [], ...options }, visit) {
  start ??= TOKEN ? `${PAGE}#login=${TOKEN}` : PAGE;
  const executablePath = process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", ...args] });
  try {
    const [page, faults] = [await browser.newPage(options), []];
    const isOwn = (url) => new URL(url).origin === new URL(start).origin;
    page.setDefaultTimeout(Number(process.env.PATIENCE ?? 120_000));
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("dialog", (dialog) => faults.push(dialog.message()));
    page.on("request", (request) => isOwn(request.url()) || faults.push(request.url()));
    page.on(
      "console",
      (message) => /Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
    );
    page.on(
      "response",
      (it) => it.status() === 404 && !it.url().includes("/api/") && faults.push(it.url()),
    );
    if (process.env.FROM_SOURCE) await serveFromSource(page);
    await page.goto(start);
    await visit(page)
      .catch(async (error) => {
        console.error(`${page.url()} shows:\n${await page.locator("body").innerText()}`);
        throw error;
      })
      .finally(() => assert.deepEqual(faults, []));
  } finally {
    await browser.close();
  }
}

export const sees = (page, text) =>
  page.locator("body").getByText(text).filter({ visible: true }).first().waitFor();

/** Has the Rust test that runs this script take a step, such as stopping the gateway. */
export async function step(name) {
  const replies = createInterface({ input: process.stdin });
  console.log(name);
  await once(replies, "line");
  replies.close();
}

/** Makes a request behind the page's back, as an occupant might. */
export async function request(request) {
  const headers = { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" };
  const body = JSON.stringify(request);
  const answer = await fetch(`${PAGE}api/request`, { method: "POST", headers, body });
  assert.deepEqual(await answer.json(), { ok: true });
}

export const put = (profile, text) => request({ put: { profile, text } });

/**
 * Fails on whatever axe-core finds in the view as it stands, in light and in dark, or if that is
 * wider than the screen.
 */
export async function checkAccessible(page) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const violations = [];
  for (const [colorScheme, rules] of [["dark", { runOnly: "color-contrast" }], ["light"]]) {
    await page.emulateMedia({ colorScheme });
    const options = { preload: false, resultTypes: ["violations"], ...rules };
    violations.push(...(await page.evaluate((it) => axe.run(it), options)).violations);
  }
  const found = violations.map(({ id, nodes: [{ html, failureSummary }] }) =>
    [id, html, failureSummary].join("\n"),
  );
  assert.deepEqual(found, [], `${page.url()}\n${found.join("\n\n")}`);
  const width = await page.evaluate(() => document.documentElement.scrollWidth);
  assert(width <= page.viewportSize().width, `${page.url()} is too wide`);
}

/** Reaches the control by Tab alone, and presses Enter. */
export async function press(page, control) {
  await tabTo(page, control);
  await page.keyboard.press("Enter");
}

export async function tabTo(page, control) {
  await control.waitFor();
  for (let tabs = 0; !(await control.evaluate((it) => it === document.activeElement)); tabs++) {
    assert(tabs < 80, `Tab does not reach ${control}`);
    await page.keyboard.press("Tab");
  }
}

/** Types `typed` into the editor, takes the suggestion `name`, and goes on with `end`. */
export async function complete(page, typed, name, end) {
  const keys = page.locator("#keys");
  await keys.pressSequentially(typed);
  await page.getByRole("group", { name: "Suggestions" }).getByRole("button", { name }).click();
  await keys.pressSequentially(end);
}
