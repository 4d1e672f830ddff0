// The published manual, with its live examples.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { run } from "./blog.js";
import { assertAccessible, field, pageTest, phone, shows, site } from "./site.js";
import { root } from "../support/package.js";

const pages = [
  ["README.md", "index"],
  ["tables/README.md", "shipped-tables"],
  ...readdirSync(join(root, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => [`docs/${name}`, name.slice(0, -3)]),
];

pageTest(
  "every page's links lead somewhere, and its examples are accessible and print what they show",
  async (page) => {
    let examplesRun = 0;
    const links = new Set();
    for (const [source, name] of pages) {
      await page.goto(`${site}docs/${name}.html`, { waitUntil: "networkidle" });
      const blocks = [
        ...readFileSync(join(root, source), "utf8").matchAll(/^```js\n(.*?)\n```/gms),
      ].map(([, code]) => code);
      const examples = await page.locator("mmaemu-example").all();
      assert.equal(examples.length, blocks.length);
      for (const [index, code] of blocks.entries()) {
        await shows(field(examples[index], "Example code"), code);
        const shown = [...code.matchAll(/^ *console\.log\(.*; \/\/ (.*)/gm)].map(
          ([, line]) => `${line}\n`,
        );
        assert.ok(shown.length > 0);
        assert.equal(await run(examples[index]), shown.join(""));
        examplesRun++;
      }
      if (blocks.length > 0 || process.env.MMAEMU_TEST_FULL) await assertAccessible(page);
      for (const url of await page
        .locator("a[href], img")
        .evaluateAll((all) => all.map((each) => each.href ?? each.src)))
        links.add(url);
      if (name !== "index")
        assert.equal(await page.locator(`.VPSidebar a[href$="/${name}.html"]`).count(), 1);
    }
    assert.ok(examplesRun >= 10);
    for (const link of links) {
      assert.ok(link.startsWith(site), link);
      const response = await fetch(link);
      assert.ok(response.ok, link);
      const anchor = new URL(link).hash.slice(1);
      if (anchor) assert.ok((await response.text()).includes(`id="${anchor}"`), link);
    }
  },
);

pageTest("search finds a page, and the manual leads back to the playground", async (page) => {
  await page.goto(`${site}docs/`, { waitUntil: "networkidle" });
  await page.getByRole("button", { name: "Search" }).click();
  await page.keyboard.type("sums stall");
  await page.locator("a.result", { hasText: "Long sums stall" }).click();
  await page.waitForURL(`${site}docs/tour.html#long-sums-stall`);
  assert.equal(await run(page.locator("mmaemu-example").nth(3)), "16384 20000\n");
  await page.getByRole("link", { name: "Playground", exact: true }).click();
  await shows(page.locator(".heading h1"), /three GPUs/);
});

pageTest(
  "the manual fits a phone, in the dark theme too",
  async (page) => {
    for (const name of ["index", "tour", "command-line"]) {
      await page.goto(`${site}docs/${name}.html`, { waitUntil: "networkidle" });
      await assertAccessible(page);
    }
  },
  { ...phone, colorScheme: "dark" },
);

pageTest("an example's edits are there after Back", async (page) => {
  await page.goto(`${site}docs/tour.html`, { waitUntil: "networkidle" });
  const [first, second] = [0, 1].map((index) =>
    field(page.locator("mmaemu-example").nth(index), "Example code"),
  );
  const original = await first.inputValue();
  await second.fill("console.log(7)");
  await page.locator(".VPSidebar").getByRole("link", { name: "JavaScript" }).click();
  await shows(page.locator("h1"), /JavaScript/);
  await page.goBack();
  await shows(first, original);
  await shows(second, "console.log(7)");
});
