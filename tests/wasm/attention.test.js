// Attention in the package, against the native command.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { assertSameBits, bytesOf, command, library, scratchFolder } from "../support/package.js";

const mmaemu = await library.load();
const sha256 = (tensor) => createHash("sha256").update(bytesOf(tensor)).digest("hex");
const flagsOf = (options) =>
  Object.entries(options).map(
    ([key, value]) =>
      `--${key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}${value === true ? "" : `=${value}`}`,
  );
const seeded = (format, heads, queries, keys) =>
  [
    [2, heads, queries, 64],
    [2, 2, keys, 64],
    [2, 2, keys, 64],
  ].map((shape, stream) => mmaemu.random(shape, { format, stream }));

for (const options of [
  { format: "bf16", gpu: "a100", causal: true },
  { format: "fp16", kernel: "fa2", window: [50, 3], scale: 0.2, keyBlock: 32, splits: 3 },
  { format: "e4m3", kernel: "fa3", qDescale: 0.7, vDescale: 3 },
  { format: "e4m3", kernel: "fa3-vllm", quantize: true, window: [200, 0], splits: 2 },
]) {
  test(`it has the command's bits and errors: ${flagsOf(options).join(" ")}`, async () => {
    const problem = ["--random=6,70,500,64", "--kv-heads=2", "--batch=2"];
    const expected = command(["attention", ...problem, ...flagsOf(options)]);
    const operands = seeded(options.quantize ? "fp32" : options.format, 6, 70, 500);
    const result = await mmaemu.attention(...operands, options);
    assert.deepEqual([sha256(result), sha256(result.lse)], [expected.sha256, expected.lse_sha256]);
    assert.deepEqual([result.shape, result.lse.shape], [expected.shape, [2, 6, 70]]);
    assert.deepEqual(await mmaemu.attentionErrors(...operands, options), expected.error);
    const [q, k] = operands;
    assert.deepEqual(await mmaemu.explainAttention(q, k.shape, options), result.plan);
    const trace = await mmaemu.traceAttention(...operands, [839, 5], options);
    assert.equal(trace.value, mmaemu.decode(result).data[839 * 64 + 5]);
    assert.equal(trace.lse, result.lse.data[839]);
  });
}

test("many small heads in FlashAttention's layout have the command's bits", async () => {
  const options = { format: "e4m3", kernel: "fa3", layout: "bshd", causal: true };
  const operands = [
    [400, 2, 6, 64],
    [400, 5, 3, 64],
    [400, 5, 3, 64],
  ].map((shape, stream) => mmaemu.random(shape, { format: "e4m3", stream }));
  const folder = scratchFolder();
  const kDescale = Float32Array.of(0.5, 0.7, 1.9);
  writeFileSync(join(folder, "k.npy"), mmaemu.writeTensor(kDescale, "k.npy"));
  const problem = ["--random=6,2,5,64", "--kv-heads=3", "--batch=400", "--k-descale=k.npy"];
  const expected = command(["attention", ...problem, ...flagsOf(options)], folder);
  const result = await mmaemu.attention(...operands, { ...options, kDescale });
  assert.deepEqual([sha256(result), sha256(result.lse)], [expected.sha256, expected.lse_sha256]);
  assert.deepEqual(result.lse.shape, [400, 6, 2]);
});

test("workers run bands of it, and it can be stopped", async () => {
  const operands = seeded("bf16", 4, 300, 700);
  const options = { kernel: "fa3", causal: true, splits: 2 };
  const fractions = [];
  const onProgress = (fraction) => fractions.push(fraction);
  const result = await mmaemu.attention(...operands, { ...options, threads: 2, onProgress });
  const problem = ["--random=4,300,700,64", "--kv-heads=2", "--batch=2"];
  assert.equal(sha256(result), command(["attention", ...problem, ...flagsOf(options)]).sha256);
  assert.deepEqual([result.threads, fractions.at(-1)], [2, 1]);
  await assert.rejects(mmaemu.attention(...operands, { signal: AbortSignal.abort() }), {
    name: "AbortError",
  });
});

const recordings = process.env.MMAEMU_RECORDINGS;
test(
  "the recordings are reproduced",
  { skip: !recordings && "MMAEMU_RECORDINGS is not set" },
  async () => {
    const file = readFileSync(join(recordings, "attention/tensors.safetensors"));
    const read = (name) => mmaemu.readTensor(file, "tensors.safetensors", name);
    const lines = readFileSync(join(recordings, "attention/cases.jsonl"), "utf8")
      .trim()
      .split("\n");
    for (const { q, k, v, out, lse, kernel, preset, causal, splits } of lines.map((line) =>
      JSON.parse(line),
    )) {
      const result = await mmaemu.attention(...[q, k, v].map(read), {
        kernel,
        preset,
        causal,
        splits,
      });
      assertSameBits(result, read(out));
      assertSameBits(result.lse, read(lse));
    }
  },
);

test("an operand's own scale is its descale, and identify finds the build", async () => {
  const values = seeded("fp32", 2, 3, 500);
  const operands = values.map((each) => mmaemu.quantize(each));
  const options = { kernel: "fa3-vllm", splits: 2 };
  const out = await mmaemu.attention(...operands, options);
  assertSameBits(out, await mmaemu.attention(...values, { ...options, quantize: true }));
  const { verdict, matches } = await mmaemu.identifyAttention(...operands, out);
  assert.equal(verdict, "exact");
  assert.deepEqual(matches, [{ ...options, preset: "hopper", keyBlock: 128 }]);
});

test("what is not modelled is refused by name", async () => {
  const [q, k, v] = seeded("bf16", 2, 3, 5);
  for (const [options, cause] of [
    [{ softcap: 30 }, /soft-capping/],
    [{ dropout: 0.1 }, /dropout/],
    [{ alibiSlopes: [1, 2] }, /ALiBi/],
    [{ sinks: [1, 2] }, /sinks/],
    [{ window: 4 }, /window/],
    [{ window: [] }, /window/],
    [{ fast: true }, /fast/],
    [{ format: "e4m3", round: true }, /kernel: "fa3"/],
  ])
    await assert.rejects(mmaemu.attention(q, k, v, options), cause);
  await assert.rejects(mmaemu.attention(q, k, q), /K and V must be the same/);
  const empty = { ...q, data: new Uint16Array(), shape: [2, 2, 0, 64] };
  assert.deepEqual((await mmaemu.attention(empty, k, v)).shape, empty.shape);
  k.data[70] = 0x7f80;
  await assert.rejects(
    mmaemu.attention(q, k, v),
    /K has Inf in batch 0, head 0, token 1, column 6/,
  );
});
