import { checkAccessible, complete, PAGE, sees, withPage } from "./open.js";

await withPage({}, async (page) => {
  await page.goto(`${PAGE}#/sensors`);
  await sees(page, "as south sent it");
  await page.getByRole("link", { name: "south/gauge" }).click();
  await sees(page, "south sends a reading only when it matters to a profile");
  await sees(page, "Watched by 1 profile");
  await sees(page, "Raised for it");
  await checkAccessible(page);
  await page.goto(`${PAGE}#/sources`);
  await sees(page, "Links");
  await checkAccessible(page);

  await page.goto(`${PAGE}#/profile`);
  const keys = page.locator("#keys");
  await keys.fill('when = "open"\n');
  await complete(page, 'while = [{ gateway = "', "south", '", ');
  await complete(page, 'zone = "', "outdoor/roof", '", when = "co2 > 900" }]\n');
  await sees(page, "which no sensor in its scope reports");
  await keys.fill('when = "rain_rate > 1"\ngateway = "*"\n');
  await complete(page, 'sensor = "', "gauge", 's"');
  await sees(page, "has no sensor in its scope on any gateway");
});
