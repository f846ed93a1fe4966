import assert from "node:assert/strict";
import { checkAccessible, PAGE, PHONE, press, sees, tabTo, withPage } from "./open.js";

await withPage({ permissions: ["clipboard-read", "clipboard-write"] }, async (page) => {
  const [link, button] = ["link", "button"].map(
    (role) => (name) => page.getByRole(role, { name, exact: true, disabled: false }),
  );
  await sees(page, "It is raining and the window");
  await press(page, link("Sensors"));
  await sees(page, "1,000 sensors");
  await tabTo(page, page.getByRole("searchbox"));
  await page.keyboard.type("room-1234");
  await sees(page, /^1 sensor$/);

  // Values change under a link that has the focus, and it keeps it.
  await tabTo(page, link("room-1234"));
  const values = page.locator(".readings");
  await values.filter({ hasNotText: await values.textContent() }).waitFor();
  await page.keyboard.press("Enter");
  await page.getByRole("img", { name: /^temperature from/ }).waitFor();
  await sees(page, "Watched by 10 profiles");

  await press(page, link("New profile for it"));
  await sees(page, "It cannot be saved here");
  await tabTo(page, page.locator("#keys"));
  await page.keyboard.press("ControlOrMeta+A");
  await page.keyboard.type('when = "temprature > 5"\nzone = "floor-1/10');
  await press(page, button("floor-1/101"));
  await page.keyboard.type('"');
  await sees(page, "did you mean temperature?");
  assert(await page.getByRole("button", { name: "Save" }).isDisabled());
  await press(page, button("Line 1"));
  for (let step = 0; step < 4; step++) await page.keyboard.press("ArrowRight");
  await page.keyboard.type("e");
  await sees(page, "Tells ada-101 when “temperature > 5” is true of a sensor in zone floor-1/101.");
  await sees(page, /^when 5$/);
  await sees(page, "It would have fired once");
  assert.equal(await page.locator(".chart .shading rect").count(), 1);

  await press(page, link("room-101"));
  await sees(page, "Watched by");
  await page.goBack();
  await sees(page, "“temperature > 5”");
  await press(page, button("Save"));
  await sees(page, "Saved, and in force.");
  await page.reload();
  await press(page, button("Pause for 1 h"));
  await sees(page, "paused until");
  await press(page, button("Remove"));
  await press(page, button("Remove it"));
  await sees(page, "ada-101/getting-warm was removed");

  await page.goto(`${PAGE}#/profile?key=ada-101/close-the-window`);
  await sees(page, "This profile is the operator's");
  await sees(page, "roof-gauge");
  await press(page, page.getByText("TOML for the operator’s files"));
  await press(page, button("Copy"));
  await sees(page, "Copied.");
  assert.match(
    await page.evaluate(() => navigator.clipboard.readText()),
    /^\[\[profile]]\nid = "close-the-window"/,
  );
});

const VIEWS = {
  "": "Recent notifications",
  sensors: "room-101",
  "sensor?key=roof-gauge": "rain_rate",
  profiles: "10,000 profiles",
  "profile?key=ada-101/close-the-window": "Right now",
  sources: "rg15",
};
const narrow = { ...PHONE, viewport: { width: 320, height: 640 } };
for (const options of [{}, narrow]) {
  await withPage(options, async (page) => {
    for (const [view, text] of Object.entries(VIEWS)) {
      await page.goto(`${PAGE}#/${view}`);
      await sees(page, text);
      await checkAccessible(page);
      const small = (controls) =>
        controls
          .filter((it) => it.offsetHeight && it.offsetHeight < 44)
          .map((it) => it.textContent);
      if (options.hasTouch)
        assert.deepEqual(await page.locator("a, button, summary").evaluateAll(small), [], view);
    }
    await sees(page, /taken, \d+ refused/);
  });
}
