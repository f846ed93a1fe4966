import assert from "node:assert/strict";
import { checkAccessible, PAGE, PHONE, sees, tabTo, withPage } from "./open.js";

const { DAY } = process.env;
const PEAK = /^1187 ppm · .*02:30:00 (CET|GMT\+1)$/;

function co2(page) {
  const figure = page.locator("figure", { hasText: "co2" });
  return { figure, plot: figure.getByRole("img"), readout: figure.locator(".readout") };
}

await withPage({}, async (page) => {
  const { figure, plot, readout } = co2(page);
  await page.goto(`${PAGE}#/sensor?key=desk`);
  await page.getByRole("button", { name: "Other dates…" }).click();
  await page.getByRole("dialog").getByLabel("From").fill(`${DAY}T00:00`);
  await page.getByRole("dialog").getByLabel("Until").fill(`${DAY}T23:59`);
  await page.getByRole("button", { name: "Show" }).click();
  await sees(page, /^Highest 1187 ppm · .*02:30:00 (CET|GMT\+1)$/);
  await sees(page, /^Lowest 401 ppm · .*14:00:00/);
  await figure.locator(".times", { hasText: /^00:0006:0012:0018:00$/ }).waitFor();
  const label = await page.locator("svg text", { hasText: "ventilating-at-night" }).boundingBox();
  assert(label.x >= (await page.locator("figure", { hasText: "mode" }).boundingBox()).x);
  await checkAccessible(page);

  const [box, swept] = [await plot.boundingBox(), []];
  for (let x = 1; x < box.width / 4; x += 5) {
    await page.mouse.move(box.x + x, box.y + box.height / 2);
    swept.push(await readout.textContent());
  }
  assert(swept.some((text) => PEAK.test(text)));
  for (const text of swept) assert.match(text, /^\d+ ppm · .*\d\d:\d\d:00 /);
  await page.mouse.move(0, 0);

  await tabTo(page, plot);
  await page.keyboard.press("ArrowUp");
  assert.match(await readout.textContent(), PEAK);
  await page.keyboard.press("ArrowRight");
  const next = await readout.textContent();
  assert.match(next, /02:3[1-9]:00/);
  await page.waitForResponse(/api\/sensor\?/);
  await page.keyboard.press("ArrowLeft");
  assert.match(await readout.textContent(), PEAK);

  await page.goto(`${PAGE}#/sensor?key=desk&since=${DAY}T01:00&until=${DAY}T04:00`);
  await figure.locator(".times", { hasText: /^01:0002:0002:0003:00$/ }).waitFor();
  await page.getByRole("button", { name: "Later" }).click();
  await sees(page, `${DAY} 04:00 to ${DAY} 08:00`);
  await page.reload();
  await sees(page, `${DAY} 04:00 to ${DAY} 08:00`);

  // What a preview would have sent on another day says which day.
  await page.goto(`${PAGE}#/profile?sensor=desk&since=${DAY}&until=${DAY}`);
  await page.locator("#keys").fill('sensor = "desk"\nwhen = "co2 > 1150"');
  await page.locator(".notices time", { hasText: /^\d+ Oct02:30:00$/ }).waitFor();
});

await withPage(PHONE, async (page) => {
  const { plot, readout } = co2(page);
  await page.goto(`${PAGE}#/sensor?key=desk&since=${DAY}&until=${DAY}`);
  await plot.scrollIntoViewIfNeeded();
  const { width } = await plot.boundingBox();
  await plot.tap({ position: { x: (width * 3.5) / 25 + 6, y: 60 } });
  assert.match(await readout.textContent(), PEAK);
  await checkAccessible(page);
});
