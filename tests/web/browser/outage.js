import assert from "node:assert/strict";
import { checkAccessible, PAGE, put, sees, step, withPage } from "./open.js";

await withPage({}, async (page) => {
  const banner = page.getByText(/has not answered since .*\d\d:\d\d:\d\d/);
  await page.goto(`${PAGE}#/sensor?key=desk`);
  await step("report");
  await sees(page, "7 pallets");

  await step("hang");
  await banner.waitFor();
  await page.locator(".title time", { hasText: /\d+ s ago/ }).waitFor();
  const suffix = (state) => getComputedStyle(state, "::after").content;
  assert.match(await page.locator(".title .state").evaluate(suffix), /last known/);
  await checkAccessible(page);
  await step("go on");
  await banner.waitFor({ state: "hidden" });

  await step("stop");
  await page.goto(`${PAGE}#/profile?key=ada/too-warm`);
  await banner.waitFor();
  await step("start as another");
  await sees(page, "Tells ada when");
  await banner.waitFor({ state: "hidden" });
  await step("report");
  await page.locator("#gateway", { hasText: "west" }).waitFor();
  await page.getByRole("link", { name: "desk", exact: true }).click();
  await sees(page, "7 crates");
  await page.goto(`${PAGE}#/`);
  const time = page.locator(".notices time").first();
  await put("ada/level", "zone = '{home}'\nwhen = 'level > 1'");
  await sees(page, "level");
  const local = new Date(await time.getAttribute("datetime")).toLocaleTimeString("en-GB", {
    timeZone: "Asia/Kathmandu",
  });
  assert((await time.textContent()).endsWith(local));
});
