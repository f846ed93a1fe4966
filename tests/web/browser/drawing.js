// For `cargo bench --bench web`: how long each view takes from its address to its painted content.

import { withPage } from "./open.js";

const VIEWS = {
  "": "tbody tr",
  alerts: "tbody tr",
  rooms: ".room",
  "rooms?zone=floor-3&by=temperature": ".room",
  sensors: "tbody tr",
  "sensor?key=room-7": ".chart svg",
  "sensor?key=room-7&since=365d": ".chart svg",
  profiles: "tbody tr",
  "profile?key=of-room-7/p0": ".chart svg",
  occupants: "tbody tr",
  "occupant?key=of-room-7": ".card",
  log: "tbody tr",
  sources: "tbody tr",
};

async function draw([view, content]) {
  const frame = () => new Promise(requestAnimationFrame);
  const began = performance.now();
  await new Promise((shown) => {
    addEventListener("hashchange", shown, { once: true });
    location.hash = `#/${view}`;
  });
  while (!document.querySelector(`main ${content}`)) await frame();
  await frame();
  return performance.now() - began;
}

await withPage({}, async (page) => {
  await page.locator("main tbody tr").first().waitFor();
  const times = new Map(Object.keys(VIEWS).map((view) => [view, []]));
  for (let round = 0; round < 5; round++) {
    for (const it of Object.entries(VIEWS).reverse()) {
      times.get(it[0]).push(await page.evaluate(draw, it));
    }
  }
  for (const [view, all] of times) {
    const median = all.sort((a, b) => a - b)[2];
    console.log(`  drawn: #/${view.padEnd(34)} ${median.toFixed(0).padStart(4)}ms`);
  }
});
