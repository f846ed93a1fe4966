import { sees, withPage } from "./open.js";

await withPage(
  { httpCredentials: { username: "anyone", password: "0123456789abcdef" } },
  async (page) => {
    await sees(page, "Running normally");
    const banner = page.getByText("may be out of date");
    await page.context().setOffline(true);
    await banner.waitFor();
    await page.context().setOffline(false);
    await banner.waitFor({ state: "hidden" });
    await page.getByRole("link", { name: "Profiles", exact: true }).click();
    await page.getByRole("link", { name: "too-warm" }).click();
    await sees(page, "It would not have fired");
  },
);
