// In the GEMM view, one file after another: nothing of the first is left in the second's result.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import {
  assertAccessible,
  assertCopiesAgree,
  button,
  choose,
  copies,
  drop,
  field,
  hashes,
  pageTest,
  region,
  runCopies,
  shows,
  site,
  zone,
} from "./site.js";
import { command, filesFolder, library, scratchFolder } from "../support/package.js";

const mmaemu = await library.load();
const folder = filesFolder();
const read = (name) => readFileSync(join(folder, name));
const native = (words) => command(words.split(" "), folder);
const bitsOf = (words) => native(`gemm ${words} --fast --out-dtype bf16 --splitk assume`).sha256;
const give = (page, letter, source, name = source) =>
  choose(page, `File for ${letter}`, name, read(source));
const assertBits = (page, words) => shows(hashes(page).first(), bitsOf(words));
const values = (shape, stream, format = "fp32") => mmaemu.random(shape, { format, stream });
const save = (name, bytes) => writeFileSync(join(folder, name), bytes);

async function open(page) {
  await page.goto("about:blank");
  await page.goto(site);
  await page.getByRole("link", { name: "GEMM" }).click();
  await page.getByRole("radio", { name: "Your files" }).check();
}

const weight = mmaemu.quantize(values([160, 320], 1));
const layer = (scaleName, scale) =>
  mmaemu.writeSafetensors({
    "l.weight": { ...weight, scale: 1 },
    [scaleName]: Float32Array.of(scale),
  });
save("first.safetensors", layer("l.weight_scale", 0.5));
save("second.safetensors", layer("l.weight_scale", 0.003));
save("x8.safetensors", mmaemu.writeQuantized(mmaemu.quantize(values([5, 320], 0)), "x"));

pageTest(
  "a second checkpoint of one name has its own scale, and Back has the first",
  async (page) => {
    await open(page);
    await give(page, "A", "x.npy");
    await give(page, "B", "first.safetensors", "model.safetensors");
    await assertBits(page, "x.npy first.safetensors:l.weight --quantize --profile hopper");
    await page.getByRole("link", { name: "Split-K" }).click();
    await page.getByRole("link", { name: "GEMM" }).click();
    await give(page, "B", "second.safetensors", "model.safetensors");
    await assertBits(page, "x.npy second.safetensors:l.weight --quantize --profile hopper");
    await page.waitForFunction(
      () => document.querySelector("[aria-current=page]").href === location.href,
    );
    await page.goBack();
    await assertBits(page, "x.npy first.safetensors:l.weight --quantize --profile hopper");

    await field(page, "Scale of B").fill("1");
    await assertBits(
      page,
      "x.npy first.safetensors:l.weight --quantize --scale-b 1 --profile hopper",
    );
    assert.match((await copies(page, ["Command"])).Command, /--scale-b 1 /);
    await field(page, "Scale of B").fill("3");
    await give(page, "B", "second.safetensors", "model.safetensors");
    await assertBits(page, "x.npy second.safetensors:l.weight --quantize --profile hopper");
    await shows(field(page, "Scale of B"), "");
    await shows(zone(page, "b"), /The scale 3 was given for another tensor, and is cleared/);
    await button(page, "Undo").click();
    await assertBits(
      page,
      "x.npy first.safetensors:l.weight --quantize --scale-b 3 --profile hopper",
    );
  },
);

pageTest("a second file of saved operands replaces both, and the bias", async (page) => {
  save("bias.npy", mmaemu.writeTensor(values([64], 2, "fp16"), "bias.npy"));
  const target = "--quantize --preset hopper --fast --out-dtype bf16";
  const saved = [" --bias bias.npy", "", ""].map((more, seed) =>
    native(
      `gemm --random 8,64,64 --seed ${seed} ${target}${more} --save-operands ops${seed}.safetensors`,
    ),
  );
  await open(page);
  await field(page, "What X runs on").selectOption("preset.hopper");
  for (const [seed, letter] of ["A", "A", "B"].entries()) {
    await give(page, letter, `ops${seed}.safetensors`, "ops.safetensors");
    await shows(hashes(page).first(), saved[seed].sha256);
    save("ops.safetensors", read(`ops${seed}.safetensors`));
    if (seed === 0) await assertCopiesAgree(page, saved[0].sha256, folder);
  }
});

pageTest("no checkpoint's formats, recipe or GPUs stand in the way of the next", async (page) => {
  await open(page);
  await give(page, "A", "x.npy");
  for (const [name, target] of [
    ["modelopt-nvfp4", "--preset blackwell_native"],
    ["deepseek-v3", "--preset hopper"],
    ["mxfp4", "--preset blackwell_native"],
    ["channels", "--profile hopper"],
    ["first", "--profile hopper"],
  ]) {
    await give(page, "B", `${name}.safetensors`, "model.safetensors");
    const tensor = name === "mxfp4" ? "l.weight_packed" : "l.weight";
    await assertBits(page, `x.npy ${name}.safetensors:${tensor} --quantize ${target}`);
  }
  save("w.npy", mmaemu.writeTensor(values([320, 32], 1), "w.npy"));
  await give(page, "B", "w.npy");
  await assertBits(page, "x.npy w.npy --quantize --profile hopper");
});

pageTest("what was said of one text file's labels is not said of the next", async (page) => {
  await open(page);
  await give(page, "B", "identity.npy");
  await give(page, "A", "heading.csv", "a.csv");
  await field(page, "Labels in the first row").selectOption("yes");
  await assertBits(page, "heading.csv identity.npy --header --preset hopper");
  await give(page, "A", "plain.csv", "a.csv");
  await assertBits(page, "plain.csv identity.npy --preset hopper");

  await button(page, "Undo").click();
  await give(page, "B", "plain.csv");
  save("body.csv", "1,2\n3,4\n");
  await assertBits(page, "body.csv plain.csv --preset hopper");
  save("a.csv", read("heading.csv"));
  const printed = runCopies(await copies(page), folder);
  assert.equal(printed.command, "");
  assert.deepEqual(
    [printed.cpp, printed.javascript, printed.python],
    Array(3).fill("0 outputs differ\n"),
  );
});

pageTest("a file stays as it was dropped, though a script rewrites it", async (page) => {
  await page.goto(`${site}#v=1&view=gemm`);
  await drop(region(page, "Data"), { "x.npy": read("x.npy") });
  for (const name of ["first", "second"]) {
    save("model.safetensors", read(`${name}.safetensors`));
    await field(page, "File for B").setInputFiles(join(folder, "model.safetensors"));
    await assertBits(page, `x.npy ${name}.safetensors:l.weight --quantize --profile hopper`);
  }
  await button(page, "Undo").click();
  await assertBits(page, "x.npy first.safetensors:l.weight --quantize --profile hopper");
});

pageTest(
  "a link of version 1 has the settings that its files gave, and opens with them",
  async (page) => {
    for (const [name, settings] of [
      ["second", `scaleB=${Math.fround(0.003)}&recipe=tensorwise`],
      ["channels", "scaleB=1&recipe=rowwise"],
    ]) {
      await page.goto(
        `${site}#v=1&view=gemm&data=files&aFile=x.npy&aTensor=&bFile=model.safetensors&bTensor=l.weight&transposeB=1&inputs=e4m3&convert=quantize&scaleA=1&${settings}&out=bf16&x=profile.hopper&y=profile.ada&compress=none`,
      );
      await drop(zone(page, "a").locator(".drop"), {
        "x.npy": read("x.npy"),
        "model.safetensors": read(`${name}.safetensors`),
      });
      const recipe = settings.split("=").at(-1);
      await assertBits(
        page,
        `x.npy ${name}.safetensors:l.weight --quantize --recipe ${recipe} --profile hopper`,
      );
    }
  },
);

pageTest("two files of one name are two files, in the copies and in the link", async (page) => {
  await open(page);
  await give(page, "A", "x8.safetensors", "model.safetensors");
  await give(page, "B", "first.safetensors", "model.safetensors");
  const sha256 = bitsOf("x8.safetensors:x first.safetensors:l.weight --profile hopper");
  await shows(hashes(page).first(), sha256);
  const own = scratchFolder();
  for (const [place, name] of Object.entries({ a: "x8", b: "first" })) {
    mkdirSync(join(own, place));
    writeFileSync(join(own, place, "model.safetensors"), read(`${name}.safetensors`));
  }
  await assertCopiesAgree(page, sha256, own);

  const { Link } = await copies(page, ["Link"]);
  await page.goto("about:blank");
  await page.goto(Link);
  await give(page, "B", "first.safetensors", "model.safetensors");
  await shows(zone(page, "b"), /\[160, 320\]/);
  await shows(zone(page, "a"), /cannot hold this file/);
  await give(page, "A", "x8.safetensors", "model.safetensors");
  await shows(hashes(page).first(), sha256);
});

pageTest("a variant of the recipe holds, chosen before or after its checkpoint", async (page) => {
  const words = "wide.npy deepseek-v3.safetensors:l.weight --quantize --preset hopper --fast";
  const [usual, variant] = ["", " --recipe blockwise-cutlass"].map(
    (more) => native(`gemm ${words}${more}`).sha256,
  );
  assert.notEqual(usual, variant);
  await open(page);
  await field(page, "Output").selectOption("fp32");
  await field(page, "Recipe").selectOption("blockwise-cutlass");
  await give(page, "A", "wide.npy");
  await give(page, "B", "deepseek-v3.safetensors");
  await shows(hashes(page).first(), variant);
  await assertCopiesAgree(page, variant, folder);
  await field(page, "Recipe").selectOption("blockwise");
  await shows(hashes(page).first(), usual);
});

pageTest("one scale is found under any name, and meets a row-wise weight", async (page) => {
  await open(page);
  await give(page, "A", "x8.safetensors");
  for (const name of ["l.scale", "l.weight_scale_inv"]) {
    save("named.safetensors", layer(name, 0.003));
    await give(page, "B", "named.safetensors");
    await shows(zone(page, "b"), new RegExp(`read with ${name}\\.`));
    await assertBits(page, "x8.safetensors:x second.safetensors:l.weight --profile hopper");
  }
  await give(page, "B", "channels.safetensors");
  const sha256 = bitsOf("x8.safetensors:x channels.safetensors:l.weight --preset hopper");
  await shows(hashes(page).first(), sha256);
  await assertCopiesAgree(page, sha256, folder);
});

pageTest(
  "a kernel's output is judged in the files' own formats, which are stated",
  async (page) => {
    const verdict = region(page, "Identify").getByRole("status").last();
    for (const [format, stored] of [
      ["fp16", "fp16"],
      ["bf16", "bf16"],
      ["e4m3", "fp32"],
    ]) {
      for (const [name, shape, stream] of [
        ["p", [8, 128], 0],
        ["q", [128, 16], 1],
      ]) {
        const tensor = mmaemu.encode(mmaemu.decode(values(shape, stream, format)), stored);
        save(`${name}.safetensors`, mmaemu.writeSafetensors({ [name]: tensor }));
      }
      native("gemm p.safetensors q.safetensors --gpu h100 -o out.npy");
      await open(page);
      await give(page, "A", "p.safetensors");
      await give(page, "B", "q.safetensors");
      await give(page, "Output", "out.npy");
      await shows(verdict, /^exact: .*hopper/);
      await shows(
        verdict,
        new RegExp(
          `Judged: A is p.safetensors:p, ${format}; B is q.safetensors:q, ${format};.*output is fp32`,
        ),
      );
      const sha256 = bitsOf("p.safetensors q.safetensors --preset hopper");
      await shows(hashes(page).first(), sha256);
      if (format === "bf16") await assertCopiesAgree(page, sha256, folder);
    }
    await field(page, "Values").selectOption("quantize");
    await shows(verdict, /^wrong.*quantised to e4m3 by this page.*only if your kernel quantises/);
    await assertAccessible(page);
  },
);

pageTest("A and B can be swapped, and a packed checkpoint opens on its weight", async (page) => {
  await open(page);
  await drop(zone(page, "a").locator(".drop"), {
    "x.npy": read("x.npy"),
    "model.safetensors": read("compressed-nvfp4.safetensors"),
  });
  await shows(field(page, "Tensor for A"), "l.weight_packed");
  await button(page, "Swap A and B").click({ timeout: 5000 });
  await shows(field(page, "Tensor for B"), "l.weight_packed");
  await assertBits(
    page,
    "x.npy compressed-nvfp4.safetensors:l.weight_packed --quantize --gpu b200",
  );

  await drop(zone(page, "a").locator(".drop"), { "1.npy": "", "2.npy": "", "3.npy": "" });
  await shows(zone(page, "a").getByRole("alert"), /^Drop one file, two for A and B/);
});

pageTest("an error stands at its own field, in the page's words", async (page) => {
  const beside = (label) => page.locator(".field", { has: field(page, label) });
  const select = (label, choice) => () => field(page, label).selectOption(choice);
  const file = (letter, name) => () => give(page, letter, name);
  await open(page);
  await give(page, "A", "x.npy");
  await give(page, "B", "deepseek-v3.safetensors");
  for (const [act, place, message] of [
    [file("Bias", "rows.npy"), zone(page, "bias"), /bias/],
    [file("Starting accumulator", "rows.npy"), zone(page, "c"), /accumulator/],
    [select("Recipe", "rowwise"), beside("Recipe"), /no block scales/],
    [select("Inputs", "e5m2"), beside("Inputs"), /Use Values “Round”/],
    [select("Values", "round"), beside("Values"), /Use Values “Quantise”/],
    [select("What X runs on", "profile.ada"), region(page, "Side X"), /Use the preset ada/],
    [select("What Y runs on", "gpu.v100"), region(page, "Side Y"), /cannot multiply/],
    [file("B", "b16.npy"), region(page, "Data"), /A is \[5, 320\], .* B is \[128, 16\]/],
    [file("A", "uint16.npy"), zone(page, "a"), /Use Inputs “bf16”/],
    [file("A", "heading.csv"), zone(page, "a"), /“Labels in the first row: Yes”/],
    [file("Output", "rows.npy"), zone(page, "result"), /the output is \[16, 1\]/],
  ]) {
    await shows(page.locator(".runner"), /Done/);
    await act();
    await shows(place.getByRole("alert"), message);
    const told = await page.getByRole("alert").allTextContents();
    assert.equal(told.length, 1);
    assert.doesNotMatch(told[0], /[{`]|\b[a-z]+[A-Z]|\b[ab]:/);
    await button(page, "Undo").click();
  }
});
