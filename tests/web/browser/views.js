// Each view of the day's work is accessible, and fits a desktop and a phone.
// With SCREENSHOTS set to a folder, each is saved there.

import { checkAccessible, PAGE, PHONE, sees, withPage } from "./open.js";

for (const [size, options] of Object.entries({
  desktop: {},
  phone: { ...PHONE, colorScheme: "dark" },
})) {
  await withPage(options, async (page) => {
    async function check(name, text) {
      await sees(page, text);
      const { SCREENSHOTS } = process.env;
      if (SCREENSHOTS) await page.screenshot({ path: `${SCREENSHOTS}/${size}-${name}.png` });
      await checkAccessible(page);
    }
    const open = (view) => page.goto(`${PAGE}#/${view}`);
    await open("alerts?q=room-10");
    await check("alerts", "9 alerts");
    await page.getByRole("button", { name: "Silence…" }).click();
    await check("silence", "Silence a zone?");
    await page.keyboard.press("Escape");
    await page.getByTitle("Its story").first().click();
    await check("incident", "Lowest 27.5");
    await open("rooms");
    await check("rooms", "1 urgent");
    await page.getByRole("button", { name: "temperature" }).click();
    await check("values", "21.0 °C");
    await open("log?zone=north/2");
    await check("log", "Story");
    await open("occupants");
    await check("occupants", "Ada Müller");
    await page.getByRole("link", { name: "bob" }).click();
    await page.getByRole("button", { name: "Invite", exact: true }).click();
    await check("occupant", "It is shown only now");
    await open("sources");
    await check("sources", "Sensors without a zone");
    await page.getByRole("link", { name: /address 1/ }).click();
    await check("points", "21.5 °C");
  });
}
