// Opens the page under test in the Chromium on PATH, or in the one that CHROMIUM names.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { chromium } from "playwright-core";

export const PAGE = process.env.PAGE;

/** Runs `visit`, and fails on a script error, a broken policy, a dialog or a request to elsewhere. */
export async function withPage(options, visit) {
  const executablePath = process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu"] });
  try {
    const [page, faults] = [await browser.newPage(options), []];
    page.setDefaultTimeout(120_000);
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("dialog", (dialog) => faults.push(dialog.message()));
    page.on("request", (request) => request.url().startsWith(PAGE) || faults.push(request.url()));
    page.on(
      "console",
      (message) => /Policy|Trusted|404/.test(message.text()) && faults.push(message.text()),
    );
    await page.goto(PAGE);
    await visit(page).finally(() => assert.deepEqual(faults, []));
  } finally {
    await browser.close();
  }
}

export const sees = (page, text) =>
  page.locator("main").getByText(text).filter({ visible: true }).first().waitFor();
