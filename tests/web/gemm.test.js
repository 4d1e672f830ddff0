// The GEMM view, against the native command.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import {
  button,
  copies,
  drop,
  field,
  pageTest,
  region,
  runCopies,
  shows,
  site,
  zone,
} from "./site.js";
import { command, library, scratchFolder } from "../support/package.js";

const mmaemu = await library.load();
const folder = scratchFolder();
const native = (words, cwd = folder) =>
  command(typeof words === "string" ? words.split(" ") : words, cwd);
const status = (page) => page.locator(".runner [role=status]");
const open = (page, settings) => page.goto(`${site}#v=1&view=gemm&${settings}`);
const grouped = (number) => number.toLocaleString("en");

async function assertSideIs(page, index, report) {
  await shows(page.locator(".download code").nth(index), report.sha256);
  const errors = await region(page, "Error by stage")
    .locator(`td:nth-of-type(${index + 1}) .mono`)
    .allTextContents();
  assert.deepEqual(
    errors.map(Number),
    ["quantizing", "accumulating", "casting", "total"].map((stage) =>
      Number(report.error[stage].toExponential(2)),
    ),
  );
}

pageTest("two profiles on seeded data: the numbers, a cell and the download", async (page) => {
  await page.goto(site);
  await page.getByRole("link", { name: "GEMM" }).click();
  await shows(status(page), /^Done/);
  await field(page, "M").fill("48");
  await field(page, "Seed").fill("7");
  await field(region(page, "Side Y"), "Fast accumulation").uncheck();
  await field(region(page, "Side Y"), "Split-K").fill("5,pairwise");

  const data = "gemm --random 48,256,4096 --seed 7 --quantize --out-dtype bf16";
  const x = native(`${data} --profile hopper --splitk assume --fast -o x.safetensors`);
  const y = native(
    `${data} --profile ada --splitk 5,pairwise -o y.safetensors --save-operands codes.safetensors`,
  );
  const diff = native("diff x.safetensors y.safetensors");
  await assertSideIs(page, 1, y);
  await assertSideIs(page, 0, x);
  await shows(
    region(page, "Verdict"),
    new RegExp(`${grouped(diff.mismatches)} of 12,288.*apart${grouped(diff.max_ulps)} ulps`),
  );
  const histogram = await region(page, "Histogram").getByRole("img").getAttribute("aria-label");
  const counts = [...histogram.matchAll(/: ([\d,]+)/g)].map(([, count]) =>
    Number(count.replace(",", "")),
  );
  assert.deepEqual(
    [counts[0], counts.reduce((sum, count) => sum + count)],
    [12288 - diff.mismatches, 12288],
  );
  const inked = await page
    .locator("canvas")
    .evaluate((canvas) =>
      [...canvas.getContext("2d").getImageData(0, 0, 256, 48).data].flatMap((byte, index) =>
        index % 4 === 3 && byte ? [(index - 3) / 4] : [],
      ),
    );
  assert.equal(inked.length, diff.mismatches);
  assert.deepEqual(
    inked.slice(0, 10),
    diff.first.map(({ index }) => index[0] * 256 + index[1]),
  );

  const {
    index: [row, column],
    x_bits,
    y_bits,
  } = diff.first[9];
  const { width, height } = await page.locator("canvas").boundingBox();
  await page
    .locator("canvas")
    .click({ position: { x: ((column + 0.5) * width) / 256, y: ((row + 0.5) * height) / 48 } });
  await shows(region(page, "Trace of X").locator(".number small"), x_bits);
  const trace = region(page, "Trace of Y");
  await shows(trace.locator(".number small"), y_bits);
  await shows(trace.locator(".additions"), /^p4.*\+ \(p0 \+ p3\).*\+ p1.*\+ p2/);

  // The second chain of p0 has tiles 10 and 15.
  await button(trace, "Next chain").click();
  await shows(trace.locator(".chain dd").first(), "640–703, 960–1023");
  for (const [name, line] of [
    ["a", row],
    ["b", column],
  ]) {
    const { data: codes } = mmaemu.readTensor(
      readFileSync(join(folder, "codes.safetensors")),
      `codes.safetensors:${name}`,
    );
    const picked = [640, 960].flatMap((k) => [
      ...codes.subarray(line * 4096 + k, line * 4096 + k + 64),
    ]);
    writeFileSync(
      join(folder, `${name}.npy`),
      mmaemu.writeTensor({ data: Uint8Array.from(picked), shape: [128], format: "e4m3" }, "x.npy"),
    );
  }
  const chain = native("dot a.npy b.npy --a e4m3 --b e4m3 --preset ada --trace");
  await shows(trace.locator(".chain dd").nth(2), chain.values[0]);
  await field(trace, "Block").fill("8");
  await shows(trace.locator(".stored .value"), chain.trace[0].steps[7].result);

  await page.locator(".heat-map").press("ArrowDown");
  await shows(
    region(page, "One output").locator("h2"),
    new RegExp(`^Output \\[${row + 1}, ${column}\\]`),
  );

  const [download] = await Promise.all([
    page.waitForEvent("download"),
    button(page, "y.safetensors").click(),
  ]);
  assert.ok(
    readFileSync(await download.path()).equals(readFileSync(join(folder, "y.safetensors"))),
  );

  const printed = runCopies(await copies(page), scratchFolder());
  assert.match(
    printed.command,
    new RegExp(`${x.sha256}.*${y.sha256}.* ${diff.mismatches} of 12288`, "s"),
  );
  assert.deepEqual(
    [printed.cpp, printed.javascript, printed.python],
    Array(3).fill(`${diff.mismatches} outputs differ\n`),
  );
});

pageTest("a GPU against the exact product, and its error against K", async (page) => {
  await open(page, "m=16&n=16&k=2048&convert=exact&out=fp32&x=gpu.h100&y=exact");
  await shows(status(page), /^Done/);
  // At this size the command's sample is every output.
  const [fast, slow] = [" --fast", ""].map((mode) =>
    native(`gemm --random 16,16,2048 --gpu h100${mode}`),
  );
  await assertSideIs(page, 0, fast);
  const [fastError, slowError] = [fast, slow].map(({ error }) =>
    error.accumulating.toExponential(2),
  );
  await shows(region(page, "Verdict").locator("dd").nth(2), fastError);
  await page
    .getByRole("img", {
      name: `The error against K. At K = 2048: X fast ${fastError}; X slow ${slowError}`,
    })
    .waitFor();
  await page.getByRole("img", { name: /^The shrinkage against K.*X fast \d/ }).waitFor();

  await field(page, "What Y runs on").selectOption("preset.custom");
  await field(page, "What X runs on").selectOption("gpu.b200");
  await assertSideIs(
    page,
    1,
    native("gemm --random 16,16,2048 --preset block=32,term=18,result=18 --fast"),
  );
  await shows(region(page, "Side X"), /experimental.*three published models/);
});

pageTest("dropped files give the command's bits, and their names stay text", async (page) => {
  const own = scratchFolder();
  const [aName, tensorName] = [
    "-<img src=x onerror=alert(1)> $(touch hit) 'a\".npy",
    "<b>fc</b>`touch hit`",
  ];
  const files = {
    [aName]: mmaemu.writeTensor(mmaemu.random([2, 5, 320], { format: "fp32" }), "a.npy"),
    "model.safetensors": mmaemu.writeSafetensors({
      bias: [1, 2],
      [tensorName]: mmaemu.random([32, 320], { format: "bf16", stream: 1 }),
    }),
  };
  for (const [name, bytes] of Object.entries(files)) writeFileSync(join(own, name), bytes);
  await open(page, "data=files");
  await drop(zone(page, "a").locator(".drop"), { [aName]: files[aName] });
  await field(page, "File for B").setInputFiles(join(own, "model.safetensors"));
  await shows(field(page, "Tensor for B"), /./);
  await field(page, "Tensor for B").selectOption("bias");
  await shows(
    region(page, "Data").getByRole("alert"),
    /A is \[2, 5, 320\], so K = 320, but B is \[2\]/,
  );
  await field(page, "Tensor for B").selectOption(tensorName);

  const words = [
    "gemm",
    `./${aName}`,
    `model.safetensors:${tensorName}`,
    ..."--transpose-b --quantize --fast --out-dtype bf16 --splitk assume --profile".split(" "),
  ];
  const [x, y] = ["hopper", "ada"].map((profile) =>
    native([...words, profile, "-o", `${profile}.npy`], own),
  );
  await assertSideIs(page, 0, x);
  await assertSideIs(page, 1, y);
  await shows(zone(page, "a").locator("b"), `A: ${aName}`);
  await shows(region(page, "Side X").locator(".warning"), /assumed/);

  const forms = await copies(page);
  const printed = runCopies(forms, own);
  assert.match(printed.command, new RegExp(`${x.sha256}.*${y.sha256}`, "s"));
  const { mismatches } = native("diff hopper.npy ada.npy", own);
  assert.deepEqual(
    [printed.cpp, printed.javascript, printed.python],
    Array(3).fill(`${mismatches} outputs differ\n`),
  );
  assert.throws(() => readFileSync(join(own, "hit")));

  // The link has the names, and asks for the files.
  await page.goto("about:blank");
  await page.goto(forms.Link);
  await shows(zone(page, "b"), /model.safetensors.*cannot hold this file/);
  await drop(zone(page, "b").locator(".drop"), files);
  await assertSideIs(page, 1, y);
});

pageTest("a bad file or setting gets a message beside it, and the page goes on", async (page) => {
  await open(page, "data=files&x=preset.hopper&y=preset.ada&convert=exact&out=fp32");
  const good = mmaemu.writeTensor({ data: [1, 2, 3, 4, 5, 6], shape: [2, 3] }, "a.npy");
  await drop(zone(page, "b").locator(".drop"), { "b.csv": "\uFEFF1;2\r\n3;4\r\n5;6,5\r\n" });
  const bad = [
    ["cut.npy", good.slice(0, -3), /cut\.npy.*bytes/],
    ["empty.npy", "", /empty\.npy/],
    ["model.pt", "PK", /safetensors/],
    ["junk.safetensors", "not a header at all", /header/],
    ["tenth.csv", "0.1,2,3\n4,5,6", /cannot hold the value 0.1.*Values “Round”/],
  ];
  for (const [name, bytes, message] of bad) {
    await drop(zone(page, "a").locator(".drop"), { [name]: bytes });
    await shows(zone(page, "a"), new RegExp(name));
    await shows(zone(page, "a").getByRole("alert"), message);
  }
  await drop(zone(page, "a").locator(".drop"), { "a.npy": good });
  await shows(status(page), /^Done: 2 × 2/);
  await field(page, "Column").fill("1");
  await shows(region(page, "Trace of X").locator(".number"), /^29.5 /);

  await field(page, "What Y runs on").selectOption("profile.ada");
  await shows(region(page, "Side Y").getByRole("alert"), /multiple of 16/);
  await button(page, "Use the preset ada").click();
  await shows(status(page), /^Done/);
  await page.getByRole("radio", { name: "Seeded" }).check();
  await field(page, "N").fill("65536");
  await shows(region(page, "Data").getByRole("alert"), /past this page's limits/);
  await field(page, "N").fill("1.5");
  await shows(region(page, "Data").getByRole("alert").first(), /whole number from 1 to 65536/);
});

pageTest(
  "a long run waits to be asked, leaves the page usable, and can be cancelled",
  async (page) => {
    // Only the reference has blocks of 256, and it would need minutes for this.
    await open(page, "m=2048&n=2048&k=1024&x=preset.custom&y=preset.custom&block=256&xSplit=1");
    await shows(status(page), /waits for you/);
    await button(page, "Run").click();
    await shows(status(page), /Multiplying for X/);
    await page.waitForFunction(() => document.querySelector("progress").value > 0.05);
    await page.getByRole("link", { name: "Instruction" }).click();
    await field(page, "a[0]").fill("1");
    await shows(region(page, "Exact sum").locator(".number"), /^-65150/);
    await page.getByRole("link", { name: "GEMM" }).click();
    await button(page, "Cancel").click();
    await shows(status(page), "Cancelled.");

    await open(page, "m=1024&n=1024&k=1024");
    await assertSideIs(
      page,
      0,
      native("gemm --random 1024,1024,1024 --quantize --out-dtype bf16 --fast --profile hopper"),
    );
    await shows(region(page, "Heat map"), /furthest of 4 × 4/);
  },
);

pageTest(
  "saved operands fill both files, the right way round, and overflow is told",
  async (page) => {
    const { sha256 } = native(
      "gemm --random 8,64,64 --quantize --preset ada --fast --out-dtype bf16 --save-operands square.safetensors",
    );
    await open(page, "data=files&x=preset.ada&y=exact");
    await field(page, "File for A").setInputFiles(join(folder, "square.safetensors"));
    await shows(page.locator(".download code"), sha256);
    await shows(region(page, "Data"), /B is read as \[N, K\]/);

    await open(page, "m=16&n=16&k=64&convert=exact&scaleA=1e20&out=fp16&y=exact");
    await shows(region(page, "Verdict"), /noneNaN or Inf, not in the RMS256/);
    assert.match((await copies(page))["C++"], /scale_a = 1e\+20;/);
  },
);
