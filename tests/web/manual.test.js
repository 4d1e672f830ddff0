// The published manual, and the live-example element on it and on another site.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

import {
  assertAccessible,
  button,
  field,
  pageTest,
  phone,
  shows,
  site,
  siteFolder,
} from "./site.js";
import { command, root, serve, serveFolder } from "./support.js";

const pages = [
  ["README.md", "index"],
  ["tables/README.md", "shipped-tables"],
  ...readdirSync(join(root, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => [`docs/${name}`, name.slice(0, -3)]),
];

// Before any test: the file's after() hooks run as soon as the tests so far are over.
const host = await serveFolder(siteFolder, "/lib/", { "access-control-allow-origin": "*" });
const snippet = /```html\n(.*?)```/s.exec(
  readFileSync(join(root, "docs/playground.md"), "utf8"),
)[1];
// The least that docs/playground.md says is needed.
const policy = `default-src 'self'; script-src blob: ${host} 'wasm-unsafe-eval'; connect-src ${host}`;
const blog = await serve((request, response) => {
  const body = snippet.replace(/src=".*embed\.js"/, `src="${host}/lib/embed.js"`);
  response
    .writeHead(200, { "content-type": "text/html", "content-security-policy": policy })
    .end(`<!doctype html><html lang="en"><title>A blog</title>${body}`);
});

async function run(example, code) {
  if (code) await field(example, "Example code").fill(code);
  await button(example, "Run").click();
  await shows(example.locator(".bar [role=status]"), /^(Done|It failed)/);
  return example.locator("output").textContent();
}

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

pageTest(
  "one script tag embeds the element on another origin",
  async (page) => {
    await page.goto(blog);
    const example = page.locator("mmaemu-example");
    await shows(example.locator("output"), "16384\n");
    await assertAccessible(page);

    const large = `import { load } from "libmmaemu";
    const own = await load();
    const [a, b] = [own.random([512, 1920]), own.random([1024, 1920], { stream: 1 })];
    const { data, plan, threads } = await own.scaledMm(a, b, { transposeB: true, threads: 2 });
    const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", data));
    console.log(Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join(""));
    console.log(plan.split.source, threads, plan.warnings);`;
    assert.equal(await run(example, large), `${command(["gemm"]).sha256}\ntable 2 []\n`);

    assert.equal(await run(example, 'console.log("<b>text</b>")'), "<b>text</b>\n");
    assert.match(
      await run(example, "console.log(1); await mmaemu.dot([0.1], [1])"),
      /^1\nInvalidArgumentError: .*0\.1/,
    );
    assert.match(await run(example, "const = 1"), /^SyntaxError/);
    assert.match(
      await run(example, "for (;;) console.log('x'.repeat(999))"),
      /printed too much, and was stopped\.$/,
    );

    await field(example, "Example code").fill("console.log('started'); for (;;);");
    await page.keyboard.press("Control+Enter");
    await shows(example.locator("output"), "started\n");
    await button(example, "Stop").click();
    await button(example, "Reset").click();
    await shows(field(example, "Example code"), /^const ones.*\nconst/);
    assert.equal(await run(example), "16384\n");

    await example.evaluate((element) => {
      element.outerHTML =
        '<mmaemu-example autorun><script type="text/plain">console.log(0<a)\nvar a</script></mmaemu-example>';
    });
    await shows(example.locator("output"), "false\n");
  },
  { origins: [host, blog] },
);
