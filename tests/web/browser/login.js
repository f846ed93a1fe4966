import assert from "node:assert/strict";
import { checkAccessible, PAGE, press, sees, TOKEN, withPage } from "./open.js";

// Unlike 127.0.0.1, a name gets none of the rights of a page over HTTPS.
const start = PAGE.replace("127.0.0.1", "eaves.test");
const args = ["--host-resolver-rules=MAP eaves.test 127.0.0.1", "--no-proxy-server"];

await withPage({ start: `${start}#/profile?key=ada/too-warm`, args }, async (page) => {
  const button = (name) => page.getByRole("button", { name, exact: true });
  const field = page.getByLabel("The link, or the token");
  await field.fill("not the right token");
  await press(page, button("Log in"));
  await sees(page, "That is not this gateway’s token.");
  await checkAccessible(page);
  await field.fill(TOKEN);
  await field.press("Enter");
  await sees(page, "Tells ada when");

  assert.equal(await page.evaluate(() => isSecureContext), false);
  await page.getByText("TOML for the operator’s files").click();
  await button("Copy").click();
  await sees(page, "Copied.");
  await page.locator("#keys").fill("");
  await page.keyboard.press("ControlOrMeta+V");
  assert.match(await page.locator("#keys").inputValue(), /^\[\[profile]]\nid = "too-warm"/);

  // A link that is refused leaves the login as it is, and so does one that gets no answer.
  const refused = page.waitForResponse((response) => response.status() === 401);
  await page.goto(`${start}#login=an-old-link`);
  await refused;
  const unanswered = `Basic ${btoa(":an-unanswered-link")}`;
  const isUnanswered = (request) => request.headers().authorization === unanswered;
  await page.route("**/api/site*", (it) =>
    isUnanswered(it.request()) ? it.abort() : it.fallback(),
  );
  const failed = page.waitForEvent("requestfailed", isUnanswered);
  await page.goto(`${start}#login=an-unanswered-link`);
  await failed;
  await page.reload();
  await sees(page, "Running normally");
  await button("Log out").click();
  await field.waitFor();
  await page.reload();
  await field.waitFor();
  await page.goto(`${start}#login=${TOKEN}`);
  await sees(page, "Running normally");
  assert.equal(page.url(), `${start}#/`);
  assert.deepEqual(await page.context().cookies(), []);
});
