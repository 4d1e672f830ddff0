// Recipes, compression and identify: JavaScript against the command, and then the page.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import {
  assertAccessible,
  button,
  copies,
  drop,
  field,
  pageTest,
  region,
  runCopies,
  shows,
  site,
} from "./site.js";
import { assertSameBits, bytesOf, command, library, scratchFolder } from "../support/package.js";

const mmaemu = await library.load();
const folder = scratchFolder();
const native = (words, cwd = folder) => command(words.split(" "), cwd);
const hash = (tensor) => createHash("sha256").update(bytesOf(tensor)).digest("hex");
const values = (shape, stream) => mmaemu.random(shape, { format: "fp32", stream });
const read = (name, cwd = folder) => readFileSync(join(cwd, name));

function save(name, tensor, cwd = folder) {
  writeFileSync(join(cwd, name), mmaemu.writeTensor(tensor, name));
  return tensor;
}

test("every extra input follows its rows into the bands, on workers too", async () => {
  const [m, n, k] = [300, 520, 1024];
  const [x, w] = [values([m, k], 0), values([n, k], 1)];
  const [c, bias] = [save("c.npy", values([m, n], 2)), save("bias.npy", values([n], 3))];
  for (const [recipe, form, preset, tiles] of [
    ["rowwise", "sparse", "hopper"],
    ["blockwise", "lookup", "rubin", true],
    ["nvfp4", undefined, "blackwell_native"],
  ]) {
    let [a, b] = [x, w].map((each) => mmaemu.quantize(each, undefined, { recipe, tiles }));
    if (form === "sparse") a = mmaemu.compress(a, form);
    if (form === "lookup") b = mmaemu.compress(b, form);
    writeFileSync(join(folder, "a.safetensors"), mmaemu.writeQuantized(a, "x"));
    writeFileSync(join(folder, "b.safetensors"), mmaemu.writeQuantized(b, "w"));
    assert.deepEqual(mmaemu.readQuantized(read("b.safetensors"), "w"), b);
    const { sha256 } = native(
      `gemm a.safetensors:x b.safetensors:w --transpose-b --recipe auto --preset ${preset} --c c.npy --bias bias.npy`,
    );
    for (const threads of [1, 2]) {
      const done = [];
      const options = {
        preset,
        c,
        bias,
        threads,
        transposeB: true,
        onProgress: (share) => done.push(share),
      };
      assert.equal(hash(await mmaemu.scaledMm(a, b, options)), sha256, recipe);
      assert.ok(done.length > 1);
    }
  }
});

test("scales as options are an operand's own, and no call loses them", async () => {
  const [a, b] = [0, 1].map((stream) =>
    mmaemu.quantize(values([32, 32], stream), "e2m3", { recipe: "mx" }),
  );
  const bare = ({ data, shape, format }) => ({ data, shape, format });
  const options = { gpu: "b200", transposeB: true };
  const scales = { blockScaleA: a.blockScales, blockScaleB: b.blockScales };
  const whole = await mmaemu.scaledMm(a, b, options);
  assertSameBits(await mmaemu.scaledMm(bare(a), bare(b), { ...options, ...scales }), whole);
  assertSameBits(await mmaemu.scaledMm(a, b, { gpu: "b200" }), whole);
  const diagonal = await mmaemu.dot(bare(a), bare(b), { gpu: "b200", ...scales });
  assert.deepEqual(
    [...diagonal.data],
    Array.from({ length: 32 }, (_, i) => whole.data[33 * i]),
  );
  assertSameBits(
    await mmaemu.exactProduct(a, b),
    await mmaemu.exactProduct(mmaemu.dequantize(a), mmaemu.dequantize(b), { transposeB: true }),
  );
  const rows = mmaemu.quantize(values([2, 4], 0), "e4m3", { recipe: "rowwise" });
  const replaced = await mmaemu.exactProduct(rows, [1, 1, 1, 1], { scaleA: [2, 4], bias: [1] });
  const unscaled = await mmaemu.exactProduct(bare(rows), [1, 1, 1, 1]);
  assert.deepEqual([...replaced.data], [2 * unscaled.data[0] + 1, 4 * unscaled.data[1] + 1]);
  for (const [call, message] of [
    [() => mmaemu.scaledMm(a, bare(b), options), /needs block scales for B\. Use blockScaleB to/],
    [() => mmaemu.scaledMm({ ...a, data: a.data.map(() => 200) }, b, options), /no code of e2m3/],
    [() => mmaemu.explain(1, 1, 1, { c: [1] }), /c is for a call that has operands/],
    [async () => mmaemu.decode(a), /would lose; dequantize/],
    [async () => mmaemu.writeTensor(a, "a.npy"), /would lose; dequantize/],
  ]) {
    await assert.rejects(call, { name: "InvalidArgumentError", message });
  }
});

test("identify and distinguish give the command's answers", async () => {
  const witness = mmaemu.distinguish("rubin", "rubin_k64");
  const theirs = native("distinguish rubin rubin_k64 -o w.safetensors");
  assert.deepEqual(
    [hash(witness.second), witness.differing],
    [theirs.second_sha256, theirs.differing],
  );
  const out = { ...witness.second, data: witness.second.data.slice() };
  for (const verdict of ["exact", "wrong"]) {
    save("out.npy", out);
    const found = await mmaemu.identify(witness.a, witness.b, out, { transposeB: true });
    assert.equal(found.verdict, verdict);
    assert.deepEqual(
      found.report,
      native("identify w.safetensors:a w.safetensors:b out.npy --transpose-b").report,
    );
    out.data[130] = NaN;
  }
});

test("a contract, a fault and its sharpness are the command's", async () => {
  native(
    "gemm --random 48,64,512 --revealing --preset hopper --restart 192 --save-operands r.safetensors -o r.npy",
  );
  const operand = (tensorName) =>
    mmaemu.readOperand(read("r.safetensors"), "r.safetensors", { tensorName });
  const out = mmaemu.readTensor(read("r.npy"), "r.npy");
  const judged = async (options, flags) => {
    save("out.npy", out);
    const found = await mmaemu.identify(operand("a"), operand("b"), out, {
      gpu: "h100",
      ...options,
    });
    const theirs = native(`identify r.safetensors:a r.safetensors:b out.npy --gpu h100 ${flags}`);
    for (const key of ["report", "places", "sharpness"]) assert.deepEqual(found[key], theirs[key]);
    return found;
  };
  assert.equal((await judged({ fast: true }, "--fast")).verdict, "plausible");
  assert.equal((await judged({ restart: 192 }, "--restart 192")).map, null);
  assert.equal((await judged({ restart: 32 }, "--restart 32")).verdict, "wrong");
  out.data.copyWithin(7 * 64, 0, 64);
  const { bound, places, map } = await judged({ fast: false }, "--slow");
  assert.deepEqual([bound, places], ["hopper, slow", [{ rows: [7, 7], columns: [0, 63] }]]);
  assert.deepEqual(map.errors.shape, [48, 64]);
  assert.equal(Math.floor(map.errors.data.findIndex((error) => error > 12) / 64), 7);
});

const open = (page, settings) => page.goto(`${site}#v=1&view=gemm&${settings}`);
const shownHash = (page, side) => page.locator(".download code").nth(side);
const zone = (page, name) => page.locator(`[data-operand=${name}] .drop`);

pageTest("the page runs each recipe and compression as the command does", async (page) => {
  const data = "gemm --random 8,16,256 --quantize --out-dtype bf16 --fast";
  for (const [label, choice, flags] of [
    ["Recipe", "rowwise", "--recipe rowwise --profile hopper"],
    ["Recipe", "blockwise", "--recipe blockwise --preset hopper"],
    ["Recipe", "mx", "--recipe mx --gpu b200"],
    ["Recipe", "nvfp4", "--recipe nvfp4 --gpu b200"],
    ["Compression", "sparse", "--prune --preset hopper"],
    ["Compression", "lookup", "--lookup-b --preset rubin"],
  ]) {
    await open(page, "m=8&n=16&k=256&row=3&column=5");
    await field(page, label).selectOption(choice);
    await shows(shownHash(page, 0), native(`${data} ${flags} -o x.safetensors`).sha256);
    const { data: out } = mmaemu.decode(mmaemu.readTensor(read("x.safetensors"), "x.safetensors"));
    const trace = region(page, "Trace of X");
    await shows(trace.locator(".number"), new RegExp(`^${out[3 * 16 + 5]} `));
    // The last step that is drawn ends in the chain's result.
    await field(trace, "Block").press("End");
    const result = await trace.locator(".chain dd").nth(2).textContent();
    await trace.locator(`.stored[title^="${result},"]`).last().waitFor();
  }
});

pageTest("a starting accumulator on the page", async (page) => {
  const here = scratchFolder();
  const start = values([8, 16], 2);
  save("c.npy", start, here);
  const gemm = "gemm --random 8,16,256 --quantize --out-dtype fp32 --c c.npy";
  const x = native(`${gemm} --gpu h100 --fast -o x.npy`, here);
  native(`${gemm} --gpu l4 -o y.npy`, here);

  await open(page, "m=8&n=16&k=256&out=fp32&x=gpu.h100&y=gpu.l4&yFast=0&row=3&column=5");
  await drop(zone(page, "c"), { "c.npy": read("c.npy", here) });
  await shows(shownHash(page, 0), x.sha256);
  const trace = region(page, "Trace of X");
  await shows(trace, new RegExp(`starts at ${mmaemu.decode(start).data[3 * 16 + 5]}`));
  const printed = runCopies(await copies(page), here);
  assert.match(printed.command, new RegExp(x.sha256));
  assert.deepEqual(
    [printed.cpp, printed.javascript, printed.python],
    Array(3).fill(`${native("diff x.npy y.npy", here).mismatches} outputs differ\n`),
  );
  await field(page, "What Y runs on").selectOption("exact");
  await shows(region(page, "Side Y"), /takes no starting accumulator/);
});

pageTest("a checkpoint, a bias and a GPU's output on the page", async (page) => {
  const here = scratchFolder();
  save("x.npy", values([6, 64], 0), here);
  save("w.npy", values([16, 64], 1), here);
  save("bias.npy", values([16], 2), here);
  native("quantize w.npy --recipe nvfp4 -o w.safetensors", here);
  const gemm =
    "gemm x.npy w.safetensors:weight --transpose-b --quantize --recipe auto --out-dtype bf16 --gpu b200";
  const { sha256 } = native(`${gemm} --bias bias.npy -o good.safetensors`, here);
  native(`${gemm} -o bad.safetensors`, here);
  const dropped = (name, file) => drop(zone(page, name), { [file]: read(file, here) });

  await open(page, "data=files&y=preset.rubin");
  await dropped("a", "x.npy");
  await dropped("b", "w.safetensors");
  await shows(field(page, "Recipe").locator(":checked"), "Auto: nvfp4");
  await dropped("bias", "bias.npy");
  await shows(shownHash(page, 0), sha256);
  const printed = runCopies(await copies(page), here);
  assert.match(printed.command, new RegExp(sha256));
  assert.deepEqual(
    [printed.cpp, printed.javascript, printed.python],
    Array(3).fill("0 outputs differ\n"),
  );

  await dropped("result", "good.safetensors");
  await shows(region(page, "Identify"), /exact: .*blackwell_native/);
  await dropped("result", "bad.safetensors");
  await shows(region(page, "Identify"), /wrong: .*the bias is not added/);
  await assertAccessible(page);
  await button(page, "Remove the bias").click();
  await shows(region(page, "Identify"), /exact: /);
});

pageTest("the map of a kernel's errors marks the faulty part", async (page) => {
  const here = scratchFolder();
  native("gemm --random 64,128,1024 --preset hopper --fast -o fast.npy", here);
  const out = mmaemu.readTensor(read("fast.npy", here), "fast.npy");
  for (let row = 16; row < 32; row++) out.data.fill(0, row * 128 + 96, row * 128 + 128);
  save("broken.npy", out, here);
  const card = region(page, "Identify");
  const map = card.getByRole("img");

  await open(page, "m=64&n=128&k=1024&inputs=e4m3&convert=exact");
  await drop(zone(page, "result"), { "broken.npy": read("broken.npy", here) });
  await shows(card, /wrong: .*the outputs are zero, in rows 16-31 of columns 96-127/);
  assert.match(await map.getAttribute("aria-label"), /rows 16 to 31, columns 96 to 127/);
  const [whole, mark] = [
    await map.locator("canvas").boundingBox(),
    await map.locator("b").boundingBox(),
  ];
  const shares = [
    (mark.y - whole.y) / whole.height,
    mark.height / whole.height,
    (mark.x - whole.x) / whole.width,
    mark.width / whole.width,
  ];
  assert.deepEqual(
    shares.map((share) => Math.round(100 * share)),
    [25, 25, 75, 25],
  );
  const opacities = await map.locator("canvas").evaluate((canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 20, canvas.width, 1);
    return [100, 20].map((column) => data[4 * column + 3]);
  });
  assert.ok(opacities[0] === 255 && opacities[1] < 150, String(opacities));
  await assertAccessible(page);

  await drop(zone(page, "result"), { "fast.npy": read("fast.npy", here) });
  await shows(card, /exact: /);
  assert.equal(await map.count(), 0);
  await field(page, "It ran on").selectOption("h100");
  await field(page, "Its accumulation").selectOption("slow");
  await shows(card, /wrong: .*hopper, fast.*which the contract excludes/);
});
