// The instruction view, against the native command.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { button, copies, field, pageTest, region, runCopies, shows, site } from "./site.js";
import { command, scratchFolder } from "../support/package.js";

const folder = scratchFolder();
const score = (page, position) => region(page, `Result ${position}`).locator(".number");
const exact = (page) => region(page, "Exact sum").locator(".number");

async function scoresAre(page, ...values) {
  for (const [index, value] of values.entries()) await shows(score(page, index + 1), value);
}

async function open(page, exhibit) {
  await page.goto(site);
  await shows(score(page, 1), /\d/);
  if (exhibit) await page.getByRole("link", { name: exhibit }).click();
}

/** The command's answer for the values in the page's fields. */
async function nativeDot(page) {
  for (const row of ["a", "b", "c"]) {
    const values = await page
      .locator(`.pair input.${row}`)
      .evaluateAll((inputs) => inputs.map(({ value }) => value));
    writeFileSync(join(folder, `${row}.txt`), values.join(" "));
  }
  const format = await field(page, "Inputs").inputValue();
  const accumulator = await field(page, "Accumulator").inputValue();
  const words = [
    "dot",
    "--round",
    "a.txt",
    "b.txt",
    "c.txt",
    "--a",
    format,
    "--b",
    format,
    "--accumulator",
    accumulator,
  ];
  return (preset) => command([...words, "--preset", preset, "--trace"], folder);
}

async function assertTableIsNative(page, presetCount) {
  const dot = await nativeDot(page);
  await shows(region(page, "Every preset").locator("td").first(), await exact(page).textContent());
  const rows = await page.locator("tr[data-preset]:not([data-preset=custom])").all();
  assert.equal(rows.length, presetCount);
  for (const row of rows) {
    const { values, trace, preset_maturity } = dot(await row.getAttribute("data-preset"));
    await shows(row.locator("td").first(), values[0]);
    await shows(row.locator(".bits-cell"), trace[0].steps.at(-1).bits);
    await shows(row.locator(".badge"), preset_maturity);
  }
}

pageTest("it opens on four different answers, which are the command's", async (page) => {
  await open(page);
  const numbers = await page.locator(".score .number").allTextContents();
  assert.equal(new Set(numbers).size, 4);
  assert.deepEqual(
    await page.locator(".score select").evaluateAll((all) => all.map(({ value }) => value)),
    ["ada", "hopper", "blackwell_native"],
  );
  await assertTableIsNative(page, 8);
  await shows(region(page, "Diagram 3").locator(".warning"), /experimental/);

  // The exact sum fits fp32 here, so the command can count the ulps.
  writeFileSync(join(folder, "exact.txt"), numbers[0]);
  writeFileSync(join(folder, "hopper.txt"), numbers[2]);
  const { max_ulps } = command(["diff", "exact.txt", "hopper.txt"], folder);
  await shows(
    page.locator("[data-preset=hopper] .ulps-cell"),
    `-${max_ulps.toLocaleString("en")} ulps`,
  );

  await field(page, "Accumulator").selectOption("fp16");
  await shows(region(page, "Every preset"), /Bits in fp16/);
  await assertTableIsNative(page, 7);
});

pageTest(
  "the diagram marks the bits that the command's trace loses, block by block",
  async (page) => {
    await open(page);
    const { steps } = (await nativeDot(page))("ada").trace[0];
    const onesIn = (value) => Math.abs(value).toString(2).split("1").length - 1;
    const marksOf = ({ terms }) =>
      terms
        .filter(({ value }) => value !== 0)
        .map(({ value, kept }) => [onesIn(kept), onesIn(value - kept)]);
    const drawn = () =>
      region(page, "Diagram 1")
        .locator(".term")
        .evaluateAll((rows) =>
          rows.map((row) =>
            [".kept", ".lost"].map(
              (kind) => row.querySelector(kind).getAttribute("d").split("M").length - 1,
            ),
          ),
        );
    assert.deepEqual(await drawn(), steps.flatMap(marksOf));

    await button(page, "Next block").click();
    await shows(region(page, "Diagram 1").locator("caption").first(), /Block 2 of 2/);
    assert.deepEqual(await drawn(), marksOf(steps[1]));
    await shows(region(page, "Diagram 1").locator(".stored .value"), steps[1].result);
  },
);

pageTest("values are edited as decimals, hex and bits, by keyboard too", async (page) => {
  await open(page);
  await field(page, "a[2]").fill("0.1");
  await shows(
    page.locator(".notice.rounding"),
    "Rounding to e4m3 changed a[2] from 0.1 to 0.1015625.",
  );
  await shows(field(page, "Its code in hexadecimal"), "0x1D");
  await field(page, "Its code in hexadecimal").fill("0x44");
  await shows(field(page, "a[2]"), 3);
  await shows(page.locator(".notice.rounding"), "");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Space");
  await shows(field(page, "a[2]"), -3);

  await field(page, "c").fill("2^-3");
  await page.getByRole("button", { name: "Bit 31, sign" }).click();
  await shows(field(page, "c"), -0.125);
  await field(page, "b[4]").fill("1e9");
  await field(page, "b[5]").fill("0x7");
  await field(page, "b[5]").blur();
  await shows(field(page, "b[4]"), 1e9);
  await shows(page.locator(".notice.rounding"), /b\[4\] from 1000000000 to 448/);
  await shows(field(page, "b[5]"), 7 / 512);
  await assertTableIsNative(page, 8);
});

pageTest("a bad value gets a message beside it, and the results stay", async (page) => {
  await open(page);
  const before = await score(page, 2).textContent();
  for (const [text, message] of [
    ["1,5", /Give a number/],
    ["0x123", /2 hexadecimal digits/],
    ["", /Give a number/],
  ]) {
    await field(page, "a[3]").fill(text);
    await shows(page.locator(".pair", { has: field(page, "a[3]") }).getByRole("alert"), message);
    await shows(score(page, 2), before);
  }
  await field(page, "a[3]").fill("nan");
  await scoresAre(page, "NaN", "NaN", "NaN");
  await shows(page.locator(".agreement"), /NaN or an Inf/);
  await field(page, "Repeat").fill("99999");
  await shows(region(page, "Formats").getByRole("alert"), /from 1 to 32768/);
});

pageTest("where results agree it says why, and its offer parts them", async (page) => {
  for (const format of ["e4m3", "e5m2", "fp16", "bf16", "tf32"]) {
    await open(page, "Small integers");
    await scoresAre(page, 70, 70, 70);
    await field(page, "Inputs").selectOption(format);
    await shows(page.locator(".agreement"), /differ only in what they cut/);
    await page.getByRole("button", { name: /^Add the product/ }).click();
    await page.locator(".agreement").waitFor({ state: "detached" });
    const numbers = await page.locator(".score:not(.exact) .number").allTextContents();
    assert.ok(new Set(numbers).size > 1);
    await shows(field(page, "a[3]"), 4);
  }
});

pageTest("each case of the gallery shows what it says", async (page) => {
  await open(page, "Generations");
  await scoresAre(page, 0, -0.5, -0.75);
  await shows(exact(page), -0.875);
  await assertTableIsNative(page, 13);

  await page.getByRole("link", { name: "A stalled sum" }).click();
  await scoresAre(page, 16384, 16384, 20000);
  await shows(region(page, "Diagram 2").locator("caption"), /Block 513 of 625.*32 of 32 cut/);
  await page.getByRole("link", { name: "Accumulate slowly" }).click();
  await scoresAre(page, 20000, 20000, 20000);
  await shows(region(page, "Diagram 2"), /Chain 129 of 157. Those before it sum to 16384/);

  await page.getByRole("link", { name: "Not monotonic" }).click();
  await scoresAre(page, 2048.75, 2048.75, 2048.875);
  await page.getByRole("link", { name: "Raise c" }).click();
  await scoresAre(page, 2048, 2048, 2049);
  await assertTableIsNative(page, 8);
  await page.goBack();
  await shows(field(page, "c"), 2047.875);

  await page.getByRole("link", { name: "Double rounding" }).click();
  await scoresAre(page, 1, 1, 1);
  await shows(page.locator("[data-preset=hopper] .ulps-cell"), "-0.5000038 ulps");
  await shows(region(page, "Diagram 2").locator(".epilogue"), /rounded to fp321.00390625cast/);
});

pageTest(
  "a custom preset is the command's, and the copied programs print the results",
  async (page) => {
    await open(page);
    await field(page, "Products in a block").fill("5");
    await field(page, "Bits kept of each term").fill("15");
    await field(page, "Bits kept of the sum").fill("7");
    await field(page, "Add c after the block").check();
    await field(page, "c").fill("-0.3125");
    const { values } = (await nativeDot(page))("block=5,term=15,result=7,late=1");
    await shows(score(page, 3), values[0]);
    await shows(region(page, "Result 3").locator(".badge"), "custom");

    const assertCopiesAgree = async () => {
      const shown = await page.locator(".score:not(.exact) .number").allTextContents();
      const {
        command: printed,
        cpp,
        javascript,
        python,
      } = runCopies(await copies(page), scratchFolder());
      const numbersIn = (text, pattern) =>
        [...text.matchAll(pattern)].map(([, number]) => Math.fround(number));
      assert.deepEqual(numbersIn(printed, /^ {2}(?:0x\w+ +)?(-?[\d.]+)$/gm), shown.map(Number));
      for (const text of [cpp, javascript, python])
        assert.deepEqual(numbersIn(text, / (\S+)\n/g), shown.map(Number));
    };
    await assertCopiesAgree();
    await field(page, "Summed as").selectOption("slow");
    await field(page, "Repeat").fill("30");
    await field(page, "Scale").fill("-0.3");
    await shows(score(page, 1), /^-/);
    await assertCopiesAgree();
  },
);

pageTest("nothing is called exact, or uncut, that is not", async (page) => {
  const cases = [
    ["a=78&b=78&sum=fast&out=fp16", "65536", "overflows", /overflows fp16/],
    ["inputs=e5m2&a=7b.1&b=7b.1", "≈3288334336", "the nearest", /Bits are lost/],
    [
      "a=38&b=38&repeat=20000&sum=fast&show=ada.hopper.hopper",
      "20000",
      "-1,851,392 ulps",
      /Bits are lost/,
    ],
    ["a=38&b=38&repeat=20000&show=ada.hopper.ada", "20000", "-1,851,392 ulps", /Bits are lost/],
    [
      "a=39&b=39&sum=fast&out=e4m3",
      "1.265625",
      "-0.125 ulps, the nearest",
      /No tensor core loses a bit/,
    ],
  ];
  for (const [settings, sum, error, reason] of cases) {
    await page.goto(`${site}#v=1&view=instruction&${settings}`);
    await shows(exact(page), sum);
    await shows(region(page, "Result 1").locator(".hint span").first(), error);
    await shows(page.locator(".agreement"), reason);
  }
  await field(page, "Scale").fill("0.1");
  await shows(region(page, "Formats"), /In fp32 it is 0.10000000149011612/);
  await field(page, "a[0]").fill("7.0");
  await page.waitForURL(/a=\*7&/);
  await page.goBack();
  await shows(field(page, "a[0]"), 1.125);
  await shows(field(page, "Scale"), 1);
});
