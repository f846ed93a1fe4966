// The day's work, by keyboard where a list allows it. Each step is a command that is run meanwhile.

import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { PAGE, press, sees, step, withPage } from "./open.js";

await withPage({}, async (page) => {
  const button = (name) => page.getByRole("button", { name, exact: true });
  const answer = (name) => page.getByRole("dialog").getByRole("button", { name }).click();
  async function exported(name) {
    const [file] = await Promise.all([page.waitForEvent("download"), button(name).click()]);
    return (await text(await file.createReadStream())).trimEnd().split("\n");
  }

  await press(page, page.getByRole("link", { name: "Alerts" }));
  await sees(page, "61 alerts");
  assert.equal((await exported("Export")).length, 62);
  await press(page, page.getByRole("button", { name: /^Urgent/ }));
  await sees(page, /^1 alert$/);

  // The filter and a half-written note outlast a reload.
  const acknowledge = button("Acknowledge bob/frost for room-201");
  await press(page, acknowledge);
  await page.keyboard.type("heater is");
  await page.reload();
  await sees(page, /^1 alert$/);
  await press(page, acknowledge);
  await page.keyboard.press("End");
  await page.keyboard.type(" on\n");
  await sees(page, /acknowledged by operator .*: heater is on/);

  await press(page, page.getByTitle("Its story"));
  await sees(page, "by operator via page · note: heater is on");
  await page.locator(".chart .shading rect").waitFor();
  assert.match((await exported("Export readings"))[1], /,room-201,north\/2\/201,2,/);

  // What someone else has taken while the dialog was open is not said to be ours.
  await page.goto(`${PAGE}#/alerts?q=room-101`);
  await button("Acknowledge ada/warm for room-101").click();
  await step("profile ack ada/warm");
  await answer("Acknowledge");
  await sees(page, "Not done: operator has acknowledged it meanwhile.");

  await page.goto(`${PAGE}#/rooms`);
  await button("Silence…").click();
  const zone = page.getByRole("combobox", { name: "Zone" });
  await zone.fill("nort/1");
  await page.getByLabel("Reason").fill("painting");
  await answer("Silence it");
  await sees(page, /^Not done: .*north\/1/);
  await button("Silence…").click();
  await zone.fill("north/1");
  await answer("Silence it");
  await sees(page, "The zone north/1 is silenced.");
  await page.getByRole("link", { name: "201 1 taken" }).click();
  await sees(page, "painting");
  await button("End the silence of zone north/1").dblclick();
  await page.keyboard.press("Escape");
  await button("End the silence of zone north/1").click();
  await answer("End it");
  await sees(page, "The zone north/1 is watched again.");

  await page.goto(`${PAGE}#/log`);
  await button("Older").click();
  await sees(page, "Older entries");
  await button("Silences").click();
  await sees(page, "The silence of zone north/1 is over.");
  assert.equal((await exported("Export")).length, 3);

  await step("profile pause ada 1h");
  await page.goto(`${PAGE}#/occupants?only=paused`);
  await page.getByRole("link", { name: "ada" }).click();
  await button("Resume all").click();
  await button("Pause all…").waitFor();
});
