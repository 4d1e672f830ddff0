// The built playground's size and responsiveness, in headless Chromium. Usage: bench.js ROUNDS
import { resolve } from "node:path";
import { gzipSync } from "node:zlib";

import { chromium } from "playwright-core";
import { preview } from "vite";

import { chromiumPath, noChromium } from "../../tests/support/chromium.js";

if (noChromium) {
  console.log(`SKIPPED: the playground's benchmark ${noChromium}`);
  process.exit();
}

/** In the page: from each edit to the end of the frame that shows it, with a frame's rest between. */
async function timeEdits(edits) {
  const frameEnd = () => new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)));
  const input = document.querySelector('[aria-label="a[0]"]');
  const exact = document.querySelector(".exact .number");
  const times = [];
  for (let edit = 0; edit < edits; edit++) {
    await new Promise((resume) => setTimeout(resume, 150));
    const [before, start] = [exact.textContent, performance.now()];
    input.value = String(2 + (edit % 14));
    input.dispatchEvent(new Event("input", { bubbles: true }));
    do await frameEnd();
    while (exact.textContent === before);
    times.push(performance.now() - start);
  }
  return times.sort((one, other) => one - other);
}

/** In the page: the longest wait for a frame from Run until the results are drawn. */
async function timeFrames() {
  const frame = () => new Promise(requestAnimationFrame);
  const isRunning = () => document.querySelector("progress") !== null;
  const start = performance.now();
  let longest = 0;
  document.querySelector(".runner button").click();
  for (let last = start, since = 0; since < 10; last = performance.now()) {
    await frame();
    longest = Math.max(longest, performance.now() - last);
    since = isRunning() ? 0 : since + 1;
  }
  return { longest, seconds: (performance.now() - start) / 1000 };
}

const rounds = Number(process.argv[2]);
const server = await preview({
  configFile: resolve(import.meta.dirname, "../vite.config.ts"),
  preview: { host: "127.0.0.1", port: 0 },
});
const [site] = server.resolvedUrls.local;
const browser = await chromium.launch({ executablePath: chromiumPath });
const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });

const bodies = [];
page.on("response", (response) => bodies.push(response.body()));
await page.goto(site, { waitUntil: "networkidle" });
page.removeAllListeners("response");
const bytes = (await Promise.all(bodies)).reduce((sum, body) => sum + gzipSync(body).length, 0);
console.log(`first view: ${(bytes / 1000).toFixed(0)} kB gzipped`);

const longRow = Array.from({ length: 4096 }, (_, k) => (0x30 + ((k * 7) % 32)).toString(16)).join(
  ".",
);
const links = await page
  .locator(".gallery a")
  .evaluateAll((all) => all.map((link) => [link.textContent, link.hash]));
for (const [name, fragment] of [
  ...links,
  ["A row of 4,096", `#v=1&view=instruction&a=${longRow}&b=${longRow}`],
]) {
  await page.goto(site + fragment);
  const times = await page.evaluate(timeEdits, 4 * rounds);
  const [median, slowest] = [times[times.length >> 1], times.at(-1)].map((time) => time.toFixed(0));
  console.log(
    `edit to redraw, ${name}: median ${median} ms, slowest ${slowest} ms of ${times.length}`,
  );
}

await page.goto(`${site}#v=1&view=gemm&m=1024&n=1024&k=1024`);
await page.locator(".verdict").waitFor();
for (let round = 0; round < Math.min(rounds, 5); round++) {
  const { longest, seconds } = await page.evaluate(timeFrames);
  console.log(
    `two 1024-cubed GEMMs: ${seconds.toFixed(1)} s, longest frame ${longest.toFixed(0)} ms`,
  );
}
await browser.close();
await server.close();
