import assert from "node:assert/strict";
import { PAGE, sees, withPage } from "./open.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const key = encodeURIComponent(MARKUP);
const VIEWS = {
  "": "Recent notifications",
  [`sensors?zone=${key}`]: "1 sensor",
  [`sensor?key=${key}`]: "Watched by",
  profiles: "2 profiles",
  [`profile?key=${key}/${key}`]: "It would have fired once",
  sources: "Refusals",
};

await withPage({}, async (page) => {
  for (const [view, text] of Object.entries(VIEWS)) {
    await page.goto(`${PAGE}#/${view}`);
    await sees(page, text);
    await sees(page, MARKUP);
    assert.equal(await page.locator("main img").count(), 0, view);
  }
});
