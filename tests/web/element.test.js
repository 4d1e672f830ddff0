// The live-example element, on another site.
import assert from "node:assert/strict";

import { blog, host, run, statusOf } from "./blog.js";
import { assertAccessible, button, field, pageTest, shows } from "./site.js";
import { command } from "../support/package.js";

function blogTest(name, work, { path = "/", ...settings } = {}) {
  pageTest(
    name,
    async (page) => {
      await page.goto(blog + path);
      const example = page.locator("mmaemu-example");
      await shows(statusOf(example), "Done.");
      await work(page, example);
    },
    { origins: [host, blog], ...settings },
  );
}

blogTest("one script tag embeds the element on another origin", async (page, example) => {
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
});

const light = { frame: "rgb(247, 248, 250)", text: "rgb(23, 27, 34)", accent: "rgb(23, 95, 192)" };
const dark = { frame: "rgb(22, 26, 32)", text: "rgb(232, 235, 240)", accent: "rgb(125, 180, 255)" };
for (const [path, colorScheme, { frame, text, accent }] of [
  ["/", "light", light],
  // A page that states no scheme stays white.
  ["/", "dark", light],
  ["/themed", "light", light],
  ["/themed", "dark", dark],
  ["/styled", "light", light],
]) {
  blogTest(
    `its colours, caret and focus ring: ${path}, ${colorScheme}`,
    async (page, example) => {
      await page.keyboard.press("Tab");
      const styleOf = (selector, ...names) =>
        example
          .locator(selector)
          .first()
          .evaluate((element, keys) => keys.map((key) => getComputedStyle(element)[key]), names);
      assert.deepEqual(await styleOf("textarea", "caretColor", "outline"), [
        text,
        `${accent} solid 2px`,
      ]);
      assert.deepEqual(await styleOf(".frame", "backgroundColor", "borderTopWidth"), [
        frame,
        "1px",
      ]);
      assert.deepEqual(await styleOf("pre", "color", "textTransform", "textIndent"), [
        text,
        "none",
        "0px",
      ]);
      assert.deepEqual(await styleOf(".run", "backgroundColor"), [accent]);
      assert.notDeepEqual(await styleOf(".keyword", "color"), [text]);
      await assertAccessible(page);
    },
    { path, colorScheme },
  );
}

blogTest("it waits for promises and timers, and tells of their errors", async (page, example) => {
  await page.evaluate(
    (href) => document.head.append(Object.assign(document.createElement("base"), { href })),
    `${host}/lib/`,
  );
  const large = "mmaemu.random([512, 1920]), mmaemu.random([1920, 1024])";
  for (const [code, expected] of [
    ["setTimeout((text) => console.log(text), 300, 'late')", "late\n"],
    [
      "let n = 0; const t = setInterval(() => n++ < 2 ? console.log(n) : clearInterval(t), 50)",
      "1\n2\n",
    ],
    ["clearTimeout(setTimeout(() => console.log('no'), 1e6))", ""],
    [
      `mmaemu.scaledMm(${large}, { threads: 2 }).then(({ shape }) => console.log(shape))`,
      "[ 512, 1024 ]\n",
    ],
    [
      "import('libmmaemu').then(async ({ load }) => console.log((await (await load()).profiles())[0].name))",
      "hopper\n",
    ],
    [
      "\nsetTimeout(() => {\n  throw new RangeError('in a timer');\n}, 200)",
      "RangeError: in a timer (line 3)",
    ],
    ["\nPromise.resolve().then(() => nothing)", "ReferenceError: nothing is not defined (line 2)"],
    ["fetch('libmmaemu.js').then(({ url }) => console.log(url))", `${host}/lib/libmmaemu.js\n`],
    ["Promise.reject('plain')", "plain"],
  ]) {
    assert.equal(await run(example, code), expected);
    await shows(statusOf(example), /Error|plain/.test(expected) ? "It failed." : "Done.");
  }
});

blogTest("an error has its line", async (page, example) => {
  for (const [code, expected] of [
    ["let a;\n\nconst = 1", /^SyntaxError: .* \(line 3\)$/],
    ["let a;\na.b", /^TypeError: .* \(line 2\)$/],
    ["let a;\nawait mmaemu.dot([0.1], [1])", /^InvalidArgumentError: .* \(line 2\)$/],
    ["let a;\nmmaemu.explain(1, 1, 1, { profile: 'ada', fats: true })", /fats.* \(line 2\)$/],
    ['\nimport { lode } from "libmmaemu"', /no export lode \(line 2\)$/],
    ['import "node:fs"', /not "node:fs" \(line 1\)$/],
    ['\nimport "lodash"', /not "lodash" \(line 2\)$/],
  ]) {
    assert.match(await run(example, code), expected);
  }
  await shows(example.locator("pre .failed"), 'import "lodash"');
});

blogTest(
  "every method of the console prints, and strings stay as they are",
  async (page, example) => {
    const code = `import * as all from 'libmmaemu';
    console.table([{ gpu: "h100", sum: 72 }, { gpu: "l4" }]);
    console.group("group"); console.debug("in"); console.groupEnd();
    console.dir({ a: 1 }); console.count(); console.count(); console.assert(false, "no"); console.assert(true);
    console.log('from "libmmaemu"', \`import("libmmaemu")\`, typeof all.load); // from "libmmaemu"`;
    const printed = [
      "(index)  gpu     sum",
      "0        'h100'  72",
      "1        'l4'",
      "group",
      "  in",
      "{ a: 1 }",
      "default: 1",
      "default: 2",
      "Assertion failed: no",
      'from "libmmaemu" import("libmmaemu") function',
    ];
    assert.equal(await run(example, code), `${printed.join("\n")}\n`);
    assert.match(await run(example, "console.time(); console.timeEnd()"), /^default: [\d.]+ ms/);
  },
);

blogTest("a double click runs it", async (page, example) => {
  await field(example, "Example code").fill("console.log('twice')");
  await button(example, "Run").dblclick();
  await shows(statusOf(example), "Done.");
  await shows(example.locator("output"), "twice\n");
});

blogTest("edits are there after Back, until Reset", async (page, example) => {
  await field(example, "Example code").fill("console.log('mine')");
  await page.goto(`${blog}/themed`);
  await shows(example.locator("output"), "16384\n");
  await page.goBack();
  await shows(field(example, "Example code"), "console.log('mine')");
  await button(example, "Reset").click();
  await page.reload();
  await shows(field(example, "Example code"), /^const ones/);
});
