import assert from "node:assert/strict";
import { checkAccessible, PAGE, put, request, sees, step, withPage } from "./open.js";

const WARM = 'zone = "{home}"\nwhen = "temperature > 24"\n';

await withPage({}, async (page) => {
  const button = (name) => page.getByRole("button", { name, exact: true });
  const [keys, name, occupant] = ["#keys", "#name", "#occupant"].map((id) => page.locator(id));
  const remarks = (text) => page.locator("#verdict li", { hasText: text }).waitFor();
  const heading = (text) => page.locator(".title", { hasText: text }).waitFor();

  await page.goto(`${PAGE}#/profile`);
  await keys.fill(`${WARM}for = "2h"\nduring = "08:00-09:00"`);
  await remarks(/^Line 3 Warning: for never runs out/);
  await keys.fill(`${WARM}until = "co2 < 600"`);
  await remarks(/^Line 3 Warning: until names co2, which no sensor/);
  await keys.fill('when = "open"\nzone = "south"');
  await remarks(/^Line 2 It cannot be saved here: zone south is not granted/);
  await keys.fill('{\n"zone": "{home}",\n"when": "opne"}');
  await remarks(/^Line 3 .*did you mean open/);
  await checkAccessible(page);
  await keys.fill('when = "raining"\nzone = "outdoor/rof"');
  await occupant.fill("adda");
  await remarks("no occupant is called adda; did you mean ada?");
  await occupant.fill("ada");
  await remarks(/^Line 2 Warning: .*did you mean outdoor\/roof\?/);
  await button("Save").click();
  await page.getByRole("dialog").getByText("did you mean").waitFor();
  await checkAccessible(page);
  await button("Cancel").click();

  // A legend of the last condition must not stay behind as a value.
  await keys.fill(WARM);
  await sees(page, /^when 24$/);
  await keys.fill('zone = "{home}"\nwhen = "open"');
  await page.getByRole("img", { name: /^open from/ }).waitFor();
  assert.equal(await page.getByText("when 24").count(), 0);

  await keys.fill(`${WARM}for = "1h"`);
  await button("Save").click();
  await sees(page, "Saved, and in force.");
  await heading("raised if it lasts");
  await keys.fill(WARM);
  await button("Save changes").click();
  await button("Acknowledge").click();
  await heading("acknowledged");
  await sees(page, /^raised .*, acknowledged$/);

  await request({ pause: { subject: "ada", end: "14d" } });
  await button("Resume all of ada’s").click();
  await button("Resume").click();
  await button("Pause for 1 h").waitFor();

  // New starts anew, under a name that is free.
  await page.goto(`${PAGE}#/profile`);
  await sees(page, "Tells ada when");
  assert.equal(await name.inputValue(), "getting-warm-2");
  await keys.fill(`[[profile]]\nid = "pasted"\noccupant = "bo"\n${WARM}`);
  await sees(page, "Tells bo when");
  assert.deepEqual([await occupant.inputValue(), await name.inputValue()], ["bo", "pasted"]);

  await page.goto(`${PAGE}#/profile?key=ada/getting-warm`);
  await heading("ada / getting-warm");
  await name.fill("warm");
  await button("Rename and save").click();
  await button("Save anyway").click();
  await heading("ada / warm");
  await page.goto(`${PAGE}#/profiles?q=warm`);
  await sees(page, /^1 profile$/);
  await page.goBack();

  await keys.fill(`${WARM}repeat = "1h"`);
  await put("ada/warm", `${WARM}repeat = "3h"`);
  await sees(page, 'repeat = "3h"');
  await button("Save changes").click();
  await sees(page, "It was changed while you edited it");
  await button("Save anyway").click();
  await page.getByText("Not saved").waitFor({ state: "hidden" });

  await step("fill the disk");
  await keys.fill(`${WARM}repeat = "2h"`);
  await button("Save changes").click();
  await sees(page, "In force, but not saved");
  await step("free the disk");

  await button("Remove").dblclick();
  await button("Cancel").click();
  await page.reload();
  await heading("ada / warm");

  await page.goto(`${PAGE}#/profile?key=bo/frost`);
  await remarks(/line \d+ of .*eaves.toml. That table makes 2 profiles/);
  const toml = await page.getByLabel("TOML for the operator's files").inputValue();
  assert.match(toml, /occupant = "\*"\nzone = "\{home}"/);
  assert.doesNotMatch(await page.locator("main").innerText(), /`/);
});
