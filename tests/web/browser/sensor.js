import assert from "node:assert/strict";
import { checkAccessible, complete, PAGE, sees, withPage } from "./open.js";

await withPage({}, async (page) => {
  const open = (key) => page.goto(`${PAGE}#/sensor?key=${key}`);
  await open("healthy");
  await sees(page, "Watched by 3 profiles");
  await sees(page, "formaldehyde");
  assert.doesNotMatch(await page.locator("main").innerText(), /raised|`/i);
  assert.equal(await page.title(), "healthy · north · eaves");

  await open("cold");
  const raised = page
    .locator(".card", { hasText: "Raised for it" })
    .locator("a[href^='#/profile']");
  await raised.first().waitFor();
  assert.deepEqual(await raised.allTextContents(), ["cy / frost", "cy / mean", "cy / window"]);
  await checkAccessible(page);

  await open("b-wet");
  await sees(page, "Watched by 1 profile");
  await sees(page, "reads it in while");

  const doubt = "temperature: no valid value, before that 19.5 °C";
  await page.goto(`${PAGE}#/sensors`);
  await sees(page, doubt);
  await page.getByRole("link", { name: "probe" }).click();
  await sees(page, "Its last temperature was refused (temperature -127: the value is impossible)");
  await sees(page, doubt);
  await checkAccessible(page);

  await page.goto(`${PAGE}#/profile?key=cy/window`);
  await page.locator("figcaption", { hasText: "b-wet" }).waitFor();
  assert.equal(await page.locator("figcaption", { hasText: "a-dry" }).count(), 0);

  await page.goto(`${PAGE}#/profile?key=cy/mean`);
  await sees(page, "for 1 of 3 zones");
  await sees(page, "Zone north/1");
  await page.getByRole("img", { name: /^zone_mean\(temperature\) from/ }).waitFor();

  const keys = page.locator("#keys");
  await keys.fill('sensor = "healthy"\nlet.spread = ');
  await complete(page, `'temperature - temperature of "co`, "cold", `"'\n`);
  await complete(page, 'when = "', "spread", " > 5 or ");
  await complete(page, "dew", "dew_point(", 'temperature, humidity) > 15"');
  await sees(page, "Here “spread” is");
  await sees(page, /^Highest 20 K/);
  await sees(page, 'temperature of "cold": 1 °C');
  await checkAccessible(page);
  await keys.fill('sensor = "cold"\nwhen = "mean(temperature, 1h) < 5"');
  await sees(page, /it waits for .* to fill its window/);

  await open("nobody");
  await sees(page, "There is no such sensor.");
  await checkAccessible(page);
  await open("cold&since=soon");
  await sees(page, /^Something is wrong with this page’s address: since: "soon" is not a time/);
});
