// Shared links, and what holds for the playground as a whole.
import assert from "node:assert/strict";
import { gzipSync } from "node:zlib";

import {
  assertAccessible,
  button,
  copies,
  field,
  pageTest,
  phone,
  region,
  scores,
  shows,
  site,
} from "./site.js";
import { command } from "../support/package.js";

const problems = (page) => page.locator(".problem-box");

// Version 1 is released. These links must open, whole, for ever.
const released = {
  instruction:
    "#v=1&view=instruction&inputs=fp16&a=f000.b800.b400.b000&b=6400.3c00.3c00.3c00&c=4b000000&repeat=1&sum=chain&accumulator=fp32&out=fp32&scale=1&show=volta.hopper.custom&at=0&block=4&term=24&result=23&floor=-100&late=0&chunk=64",
  gemm: "#v=1&view=gemm&data=seed&m=16&n=32&k=512&seed=3&aFile=&aTensor=&bFile=&bTensor=&transposeB=0&inputs=e4m3xe5m2&convert=round&scaleA=0.5&scaleB=3&out=fp16&x=gpu.l40s&xFast=0&xSplit=2%2Cserial&y=exact&yFast=1&ySplit=auto&row=2&column=5&block=32&term=18&result=18&floor=-132&late=0&chunk=128",
  splitk:
    "#v=1&view=splitk&profile=hopper&m=25&n=3584&k=18944&inputs=e4m3&out=fp32&fast=1&splitk=auto&strict=1&to=512",
};

pageTest("links of version 1 open, and lose nothing", async (page) => {
  const checks = {
    async instruction() {
      await shows(region(page, "Exact sum").locator(".number"), -0.875);
      assert.deepEqual(await scores(page), ["-0.875", "0", "-0.75", "-0.5"]);
    },
    async gemm() {
      const words =
        "gemm --random 16,32,512 --seed 3 --b e5m2 --scale-a 0.5 --scale-b 3 --out-dtype fp16 --gpu l40s --splitk 2,serial";
      await shows(page.locator(".download code"), command(words.split(" ")).sha256);
      await shows(region(page, "One output"), /Output \[2, 5\]/);
    },
    splitk: () => shows(region(page, "Decision").locator(".number"), "S = 2, contiguous"),
  };
  for (const [view, fragment] of Object.entries(released)) {
    await page.goto(site + fragment);
    await checks[view]();
    assert.equal(await problems(page).count(), 0);
    const written = new URLSearchParams(new URL((await copies(page)).Link).hash.slice(1));
    for (const [key, text] of new URLSearchParams(fragment.slice(1)))
      assert.equal(written.get(key), text);
  }
});

pageTest("a setting that a link leaves out means what it did in version 1", async (page) => {
  for (const [settings, expected] of [
    ["inputs=fp16", { Values: "quantize" }],
    ["inputs=tf32&convert=round", { "fp32 to tf32": "even" }],
    ["data=files&aFile=a.npy&bFile=b.npy", { Inputs: "e4m3", Values: "quantize" }],
    ["data=files&bFile=b.csv&header=yes", { "Labels in the first row": "yes" }],
    ["data=files&recipe=rowwise&torchOrder=1", { Recipe: "auto" }],
    ["data=files&recipe=rowwise&torchOrder=0", { Recipe: "rowwise" }],
  ]) {
    await page.goto(`${site}#v=1&view=gemm&m=16&n=16&k=64&${settings}`);
    for (const [label, value] of Object.entries(expected)) await shows(field(page, label), value);
    assert.equal(await problems(page).count(), 0);
  }
});

pageTest(
  "the address follows an edit, and opens the same case elsewhere",
  async (page) => {
    await page.goto(site);
    await field(page, "b[6]").fill("-0.375");
    await field(page, "Preset 1").selectOption("sm90_mma_sync");
    await page.waitForURL(/sm90_mma_sync/);
    await button(page, "Share or copy").click();
    await button(page, "Copy").click();
    await shows(page.locator("dialog [role=status]"), "Copied.");
    assert.equal(await page.evaluate(() => navigator.clipboard.readText()), page.url());

    const other = await page.context().newPage();
    await other.goto(page.url());
    await shows(field(other, "b[6]"), -0.375);
    assert.deepEqual(await scores(other), await scores(page));
  },
  { permissions: ["clipboard-read", "clipboard-write"] },
);

pageTest("a bad link says what is wrong, as text, and keeps the rest", async (page) => {
  const start = "#v=1&view=instruction&a=38.40";
  const whole = `${start}&b=38.40`;
  const cases = [
    ["#v=2&view=gemm", /version “2”/, "129.5025634765625"],
    ["#%E0%A4%A", /does not say its version/],
    ["#v=1&view=__proto__", /no view “__proto__”/],
    [
      `${whole}&inputs=<img src=x onerror=alert(1)>`,
      /inputs is “<img src=x onerror=alert\(1\)>”/,
      5,
    ],
    [`${whole}&a=0`, /“a” is given twice/, 5],
    [`${start}&b=*1_5.*two`, /b is “\*1_5.\*two”/, 0],
    [`${whole}&constructor=1`, /no setting “constructor”/, 5],
    [`${start}&b=38.3c00&show=ada.pascal.hopper`, /too wide for e4m3.*“pascal”/, 1],
    [`${start}&b=${"38.".repeat(5000)}38`, /1 to 4096 items/, 0],
  ];
  for (const [fragment, message, exact] of cases) {
    await page.goto(site + fragment);
    await shows(problems(page), message);
    if (exact !== undefined) await shows(region(page, "Exact sum").locator(".number"), exact);
  }
  await button(page, "Dismiss").click();
  await page.goto(`${site}#v=1&view=gemm&m=-4&k=64&x=gpu.voodoo`);
  await shows(problems(page), /m is “-4”/);
  await shows(field(page, "K"), 64);
  await shows(region(page, "Side X").getByRole("alert"), /unknown GPU/);
});

pageTest("the first view needs under 600 kB gzipped", async (page) => {
  const bodies = [];
  page.on("response", (response) => bodies.push(response.body()));
  await page.goto(site, { waitUntil: "networkidle" });
  await shows(region(page, "Result 1"), /ulps/);
  const bytes = (await Promise.all(bodies)).reduce((sum, body) => sum + gzipSync(body).length, 0);
  assert.ok(bytes > 250_000 && bytes < 600_000, `${bytes} bytes`);
});

pageTest("a module that does not load is named", async (page) => {
  await page.route("**/*.wasm", (route) => route.fulfill({ body: "not a module" }));
  await page.goto(site);
  await shows(page.getByRole("main"), /cannot start.*cannot load/);
});

pageTest("the theme follows the system, and a choice holds in the manual too", async (page) => {
  const isDark = () =>
    page.evaluate(
      () => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]) < 128,
    );
  await page.goto(site);
  assert.equal(await isDark(), false);
  await page.getByRole("button", { name: /light and dark/ }).click();
  await page.reload();
  await shows(region(page, "Result 1"), /ulps/);
  assert.equal(await isDark(), true);
  await page.getByRole("link", { name: "Docs" }).click();
  await page.locator(".vp-doc").waitFor();
  assert.equal(await isDark(), true);
});

for (const [name, settings] of Object.entries({
  "desktop, light": {},
  "phone, dark": { ...phone, colorScheme: "dark" },
})) {
  pageTest(
    `every view fits and has no serious axe finding: ${name}`,
    async (page) => {
      const views = [
        ["", ".step"],
        ["#v=1&view=instruction&a=38&b=38&sum=slow&show=volta.custom.ada&x=1", ".agreement button"],
        ["#v=1&view=gemm&m=16&n=16&k=512&y=gpu.b200&row=0&column=0", ".cell .step"],
        ["#v=1&view=splitk&splitk=assume&m=17", ".pickable svg"],
      ];
      for (const [fragment, last] of views) {
        await page.goto(site + fragment);
        await page.locator(last).first().waitFor();
        await assertAccessible(page);
      }
      await button(page, "Share or copy").click();
      await assertAccessible(page);
    },
    settings,
  );
}
