// Large products, in bands of rows.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import {
  assertSameBits,
  bytesOf,
  command,
  library,
  packageFolder,
  scratchFolder,
} from "../support/package.js";

const mmaemu = await library.load();
const a = mmaemu.random([403, 2048]);
const b = mmaemu.random([1024, 2048], { stream: 1 });
const options = { transposeB: true, preset: "ada", outDtype: "bf16" };
const expected = await mmaemu.scaledMm(a, b, { ...options, threads: 1 });

test("bands run under the split of the whole shape", async () => {
  // The H100 splits M = 32 two ways, and the M = 16 of each band three ways.
  const [x, w] = [mmaemu.random([32, 18944]), mmaemu.random([3584, 18944], { stream: 1 })];
  const result = await mmaemu.scaledMm(x, w, { transposeB: true, fast: true, threads: 2 });
  assert.deepEqual([result.threads, result.plan.split.S], [2, 2]);
  const { sha256 } = command(["gemm", "--random", "32,3584,18944", "--fast"]);
  assert.equal(createHash("sha256").update(bytesOf(result)).digest("hex"), sha256);
});

test("any number of workers gives the same bits, and leaves the operands whole", async () => {
  const inBuffer = { ...a, data: Buffer.concat([Buffer.alloc(3), a.data]).subarray(3) };
  const calls = [2, 3].map((threads) => mmaemu.scaledMm(inBuffer, b, { ...options, threads }));
  const results = await Promise.all(calls);
  assert.deepEqual(
    results.map(({ threads }) => threads),
    [2, 3],
  );
  for (const result of results) assertSameBits(result, expected);
  assertSameBits(inBuffer, a);

  const exact = (threads) =>
    mmaemu.exactProduct(mmaemu.random([70, 2048]), b, { transposeB: true, threads });
  assertSameBits(await exact(2), await exact(1));
  const values = mmaemu.random([800, 600], { format: "fp32" });
  const slow = { gpu: "a100", transposeB: true, round: true, aFormat: "tf32", bFormat: "tf32" };
  const wide = mmaemu.random([400, 600], { format: "tf32" });
  const onTwo = await mmaemu.scaledMm(values, wide, { ...slow, threads: 2 });
  assert.equal(onTwo.threads, 2);
  assertSameBits(onTwo, await mmaemu.scaledMm(values, wide, { ...slow, threads: 1 }));
});

for (const threads of [1, 2]) {
  test(`with ${threads} threads, progress rises to 1 and a signal stops the call`, async () => {
    const seen = [];
    await mmaemu.scaledMm(a, b, { ...options, threads, onProgress: (done) => seen.push(done) });
    assert.deepEqual(seen, [0.25, 0.5, 0.75, 1]);

    const controller = new AbortController();
    const reason = new Error("enough");
    let reports = 0;
    const onProgress = () => {
      reports++;
      controller.abort(reason);
    };
    const { signal } = controller;
    await assert.rejects(
      mmaemu.scaledMm(a, b, { ...options, threads, signal, onProgress }),
      reason,
    );
    await assert.rejects(mmaemu.scaledMm(a, b, { ...options, threads, signal }), reason);
    const failing = () => assert.fail("in the callback");
    await assert.rejects(
      mmaemu.scaledMm(a, b, { ...options, threads, onProgress: failing }),
      /in the callback/,
    );
    assertSameBits(await mmaemu.scaledMm(a, b, { ...options, threads }), expected);
    assert.equal(reports, 1);
  });
}

test("a call that is stopped while it waits does not disturb the one that runs", async () => {
  const controller = new AbortController();
  let firstIsDone = false;
  const first = mmaemu.scaledMm(a, b, {
    ...options,
    threads: 2,
    onProgress: () => controller.abort(),
  });
  first.then(() => (firstIsDone = true));
  await assert.rejects(
    mmaemu.scaledMm(a, b, { ...options, threads: 2, signal: controller.signal }),
    { name: "AbortError" },
  );
  assert.equal(firstIsDone, false);
  assertSameBits(await first, expected);
});

test("without its worker's script the package warns, and runs on the calling thread", async () => {
  const folder = scratchFolder();
  cpSync(packageFolder, folder, { recursive: true });
  rmSync(join(folder, "dist/worker-node.js"));
  const { load } = await import(join(folder, "dist/node.js"));
  const result = await (await load()).scaledMm(a, b, { ...options, threads: 2 });
  assertSameBits(result, expected);
  assert.deepEqual([result.threads, result.plan.warnings[0].name], [1, "BackendFallbackWarning"]);
});

test("idle workers do not keep a program alive, and busy ones do", () => {
  const program = `
    const { load } = await import(${JSON.stringify(join(packageFolder, "dist/node.js"))});
    const mmaemu = await load();
    const x = mmaemu.random([900, 900]);
    for (const round of [1, 2]) await mmaemu.scaledMm(x, x, { preset: "ada", threads: 2 });
    console.log(process.getActiveResourcesInfo().filter((name) => /Timeout|MessagePort/.test(name)));`;
  const output = execFileSync(process.execPath, ["--input-type=module", "-e", program], {
    encoding: "utf8",
  });
  assert.equal(output, "[]\n");
});
