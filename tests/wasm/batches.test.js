// Batched and grouped products, and a model's sweep, against the command.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { bytesOf, command, filesFolder, library } from "../support/package.js";

const mmaemu = await library.load();
const folder = filesFolder();
const sha256 = (tensor) => createHash("sha256").update(bytesOf(tensor)).digest("hex");

function fromCommand(tensors, words) {
  writeFileSync(join(folder, "in.safetensors"), mmaemu.writeSafetensors(tensors));
  return command(["gemm", "in.safetensors:x", "in.safetensors:w", ...words.split(" ")], folder)
    .sha256;
}

test("a batch broadcasts, on any number of workers", async () => {
  const x = mmaemu.random([2, 1, 40, 1000], { format: "bf16" });
  const w = mmaemu.random([3, 1000, 1500], { format: "bf16", stream: 1 });
  const options = {
    gpu: "a100",
    outDtype: "bf16",
    splitk: "3,contiguous",
    merge: "in-place",
    kOrder: "remainder-first",
  };
  const expected = fromCommand(
    { x, w },
    "--gpu a100 --out-dtype bf16 --splitk 3,contiguous --merge in-place --k-order remainder-first",
  );
  for (const threads of [1, 2]) {
    const result = await mmaemu.scaledMm(x, w, { ...options, threads });
    assert.deepEqual(
      [result.shape, result.threads, sha256(result)],
      [[2, 3, 40, 1500], threads, expected],
    );
  }
  await assert.rejects(
    mmaemu.scaledMm(mmaemu.random([2, 4, 1000], { format: "bf16" }), w),
    /equal or 1/,
  );
});

test("a grouped product takes each expert's scales", async () => {
  const [x, w] = [mmaemu.random([9, 64]), mmaemu.random([3, 16, 64], { stream: 1 })];
  const [scaleA, scaleB] = [
    [9, 1],
    [3, 1, 16],
  ].map((shape) => mmaemu.random(shape, { format: "fp32" }));
  const options = { transposeB: true, scaleA, scaleB };
  writeFileSync(join(folder, "ends.csv"), "2,2,9");
  assert.equal(
    sha256(await mmaemu.scaledMm(x, w, { ...options, offsets: Int32Array.of(2, 2, 9) })),
    fromCommand(
      { x, w, rows: scaleA, columns: scaleB },
      "--transpose-b --offsets ends.csv --scale-a in.safetensors:rows --scale-b in.safetensors:columns",
    ),
  );
  await assert.rejects(mmaemu.scaledMm(x, w, { ...options, offsets: [5, 2, 9] }), /never fall/);
});

for (const location of [
  "experts:e.down",
  "experts-rows:e.down",
  "experts-tiles:e.down",
  "experts-nvfp4:l.weight",
]) {
  test(`a checkpoint's stack is a batch: ${location}`, async () => {
    const [file, name] = location.replace(":", ".safetensors:").split(":");
    const read = (path, tensor) =>
      mmaemu.readOperand(readFileSync(join(folder, path)), path, tensor);
    assert.equal(
      sha256(
        await mmaemu.scaledMm(read("x.npy"), read(file, name), { gpu: "b200", quantize: true }),
      ),
      command(["gemm", "x.npy", `${file}:${name}`, "--gpu", "b200", "--quantize"], folder).sha256,
    );
  });
}

test("each expert has its own static input scale", async () => {
  const x = mmaemu.random([9, 64], { format: "fp32" });
  const floats = (...values) => ({ data: Float32Array.from(values), shape: [3], format: "fp32" });
  const stack = { "e.weight": mmaemu.random([3, 16, 64]), "e.weight_scale": floats(0.5, 0.25, 3) };
  const run = async (tensors, gpu) => {
    const bytes = mmaemu.writeSafetensors({ x, ...tensors });
    writeFileSync(join(folder, "in.safetensors"), bytes);
    const w = mmaemu.readOperand(bytes, "in.safetensors", "e.weight");
    const found = sha256(await mmaemu.scaledMm(x, w, { gpu, quantize: true }));
    const words = `gemm in.safetensors:x in.safetensors:e.weight --quantize --gpu ${gpu}`;
    assert.equal(found, command(words.split(" "), folder).sha256);
    return found;
  };
  for (const gpu of ["h100", "mi300x"]) {
    const own = { ...stack, "e.input_scale": floats(0.01, 0.02, 0.05) };
    assert.notEqual(await run(own, gpu), await run(stack, gpu));
  }
});

test("a model's predicted splits are the command's", async () => {
  const config = JSON.stringify({
    hidden_size: 5120,
    intermediate_size: 27648,
    num_attention_heads: 40,
    num_key_value_heads: 8,
  });
  writeFileSync(join(folder, "config.json"), config);
  const words =
    "explain --model config.json --sweep-m 1:80 --tensor-parallel 2 --profile ada --splitk predict";
  const summary = ({ layers }) =>
    layers.map(({ name, N, K, sweep }) => [
      name,
      N,
      K,
      sweep.map(({ to, S, scheme, confidence }) => [to, S, scheme, confidence]),
    ]);
  const found = await mmaemu.explainModel(config, [1, 80], {
    tensorParallel: 2,
    profile: "ada",
    splitk: "predict",
  });
  assert.deepEqual(summary(found), summary(command(words.split(" "), folder)));
  assert.ok(found.layers.some(({ sweep }) => sweep.some(({ S }) => S > 1)));
  await assert.rejects(mmaemu.explainModel("{}", [1, 2]), /lacks hidden_size/);
});
