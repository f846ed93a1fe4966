import assert from "node:assert/strict";
import { PAGE, press, sees, withPage } from "./open.js";

await withPage({}, async (page) => {
  const isAt = (href, scroll) =>
    page.waitForFunction(
      ([href, scroll]) => document.activeElement.href === href && scrollY === scroll,
      [href, scroll],
    );
  await page.goto(`${PAGE}#/profiles`);
  const link = page.locator("tbody a").nth(45);
  await link.focus();
  const [href, scroll] = await link.evaluate((link) => [link.href, scrollY]);
  assert(scroll > 500);
  await page.keyboard.press("Enter");
  await sees(page, "Tells ada-");
  assert.match(await page.title(), /^ada-\d+\/p · north/);
  await page.goBack();
  await isAt(href, scroll);
  await page.reload();
  await isAt(href, scroll);

  // Two keys pass the list, and the next page begins at its top.
  await page.getByRole("link", { name: "New profile" }).focus();
  await press(page, page.getByRole("button", { name: "Skip this list" }));
  await page.keyboard.press("Tab");
  assert.equal(await page.locator(":focus").textContent(), "Next");
  await page.keyboard.press("Enter");
  await sees(page, "51–100 of 201");
  assert.equal(await page.locator(":focus").textContent(), "201 profiles");
  assert((await page.locator(":focus").boundingBox()).y >= 0);

  await page.getByRole("searchbox").fill("ada");
  await page.locator("tbody tr:first-child", { hasText: "ada / too-warm" }).waitFor();

  const keys = page.locator("#keys");
  await page.goto(`${PAGE}#/profile?key=ada/too-warm`);
  await keys.press("ControlOrMeta+End");
  await page.keyboard.type("# half a thou");
  await page.reload();
  await page.locator("#keys:focus").waitFor();
  await page.keyboard.type("ght");
  await page.goto(`${PAGE}#/profile?key=ada-1/p`);
  await sees(page, "Tells ada-1 when");
  assert.doesNotMatch(await keys.inputValue(), /thought/);
  await page.goBack();
  await sees(page, "Not saved");
  assert.match(await keys.inputValue(), /# half a thought$/);
  await page.getByRole("button", { name: "Discard changes" }).click();
  await page.getByRole("button", { name: "Discard it" }).click();
  await page.getByText("Not saved").waitFor({ state: "hidden" });
  assert.doesNotMatch(await keys.inputValue(), /thought/);
});
