// Tensors, files, bad input and memory.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";

import { assertSameBits, library, packageFolder, root } from "../support/package.js";

const mmaemu = await library.load();
const { InvalidArgumentError, MmaemuError } = library;
const hopper = { preset: "hopper" };
const matrix = (...rows) => ({ data: rows.flat(), shape: [rows.length, rows[0].length] });
const [a, b] = [matrix([1, 2], [3, 4]), matrix([5, 6], [7, 8])];
const corpus = (name) => readFileSync(join(root, "tests/fuzz/corpus", name));

async function assertRefused(call, message) {
  await assert.rejects(
    async () => call(),
    (error) => {
      assert.ok(error instanceof InvalidArgumentError && error instanceof MmaemuError, error);
      assert.match(error.message, message);
      return true;
    },
  );
  assert.deepEqual([...(await mmaemu.scaledMm(a, b, hopper)).data], [19, 22, 43, 50]);
}

test("an output's trace ends in scaledMm's bits, and what is not finite stays a number", async () => {
  const [x, y] = [mmaemu.random([2, 3, 300], { format: "fp32" }), mmaemu.random([300, 4])];
  const options = { preset: "ada", splitk: "3,pairwise", quantize: true, outDtype: "bf16" };
  const trace = await mmaemu.traceOutput(x, y, [5, 2], options);
  assert.equal(Number(trace.bits), (await mmaemu.scaledMm(x, y, options)).data[22]);
  assert.deepEqual(
    trace.splits.map(({ chains }) => chains.flatMap(({ kRanges }) => kRanges)),
    trace.plan.schedule.splits.map(({ kRanges }) => kRanges),
  );

  const { splits, additions, accumulator, scaled, value } = await mmaemu.traceOutput(
    [NaN],
    [1],
    [0, 0],
    hopper,
  );
  const [{ result, sum, exact }] = splits[0].chains;
  assert.deepEqual(
    [
      result,
      sum,
      exact,
      splits[0].partial,
      additions[0].addend,
      additions[0].total,
      accumulator,
      scaled,
      value,
    ],
    Array(9).fill(NaN),
  );
  await assertRefused(() => mmaemu.traceOutput(a, b, [2, 0], hopper), /no output \[2, 0\]/);
  await assertRefused(() => mmaemu.traceOutput(a, b, hopper), /\[row, column\]/);
});

test("deviation counts steps of x's format from a finer reference", async () => {
  const found = mmaemu.deviation(mmaemu.encode([1, 2], "bf16"), [1 + 2 ** -9, 2 - 2 ** -6]);
  assert.deepEqual([[...found.ulps], found.misrounded], [[-0.25, 2], 1]);
  assert.equal(mmaemu.deviation(Float32Array.of(1), [0]).error, Infinity);
  await assertRefused(() => mmaemu.deviation([1], [1]), /x needs a format/);
  await assertRefused(() => mmaemu.deviation(Float32Array.of(1), [1, 2]), /shapes differ/);
});

test("results are plain data in buffers of their own, on the tuned kernel", async () => {
  const { scaledMm } = mmaemu;
  const result = await scaledMm(a, b, { ...hopper, outDtype: "bf16" });
  assert.deepEqual(structuredClone(result), result);
  assert.equal(result.data.buffer.byteLength, 8);
  assert.deepEqual([...mmaemu.decode(result).data], [19, 22, 43, 50]);
  assert.equal(result.plan.backend, "cpu:simd128");
  assert.equal(result.plan.a.formatAssumed, true);
});

test("views into a larger buffer, and Node's Buffer, are read from their offset", async () => {
  const codes = mmaemu.encode([0, 1, 2, 3, 4], "e4m3").data;
  const view = { data: Buffer.from(codes).subarray(1), shape: [2, 2], format: "e4m3" };
  assert.deepEqual(
    [...(await mmaemu.accumulate(view, b, { ...hopper, scaleA: 9 })).data],
    [19, 22, 43, 50],
  );
});

test("every FP8 code survives decoding and encoding, and nothing is rounded unasked", async () => {
  for (const format of ["e4m3", "e5m2"]) {
    const codes = {
      data: Uint8Array.from({ length: 256 }, (_, code) => code),
      shape: [256],
      format,
    };
    const values = mmaemu.decode(codes).data;
    const again = mmaemu.encode(values, format).data;
    values.forEach((value, code) => assert.ok(Number.isNaN(value) || again[code] === code));
  }
  await assertRefused(
    () => mmaemu.encode([1, 0.1], "e4m3"),
    /0\.1 at \[1\].*Use \{ round: true \} to round to nearest even$/,
  );
  const rounded = mmaemu.encode([1, 0.1, 1e9], "e4m3", { round: true });
  assert.deepEqual([rounded.rounded, ...mmaemu.decode(rounded).data], [2, 1, 0.1015625, 448]);
});

test("a quantised tensor brings its scale", async () => {
  const [x, w] = [0, 1].map((stream) => mmaemu.random([8, 8], { format: "fp32", stream }));
  const whole = await mmaemu.scaledMm(x, w, { ...hopper, quantize: true });
  const [qx, qw] = [mmaemu.quantize(x), mmaemu.quantize(w)];
  assertSameBits(await mmaemu.scaledMm(qx, qw, hopper), whole);
  assertSameBits(await mmaemu.scaledMm(qx, qw, { ...hopper, scaleA: qx.scale }), whole);
  assert.equal((await mmaemu.scaledMm(qx, qw, { ...hopper, scaleA: 2 })).plan.scaleA, 2);

  assert.equal(mmaemu.decode(qx).scale, qx.scale);
  for (const losing of [
    () => mmaemu.quantize(qx, "e5m2"),
    () => mmaemu.writeSafetensors({ qx }),
    () => mmaemu.dot(qx, qw),
    () => mmaemu.diff(qx, qw),
  ]) {
    await assertRefused(losing, /has a scale, which this call would lose/);
  }
  assert.ok(mmaemu.diff({ ...qx, scale: 1 }, { ...qx, scale: undefined }).equal);

  const report = await mmaemu.errorReport(x, w, whole, { ...hopper, quantize: true });
  assert.equal(report.samples, 64);
  assert.ok(report.quantizing > 100 * report.accumulating && report.accumulating > 0);
  await assertRefused(
    () => mmaemu.errorReport(x, w, a, { ...hopper, quantize: true }),
    /out is not/,
  );
});

test("the exact product keeps what every tensor core loses", async () => {
  const [x, y] = [
    mmaemu.encode([2 ** 15, 2 ** -16, -(2 ** 15)], "e5m2"),
    [2 ** 15, 2 ** -16, 2 ** 15],
  ];
  assert.deepEqual(await mmaemu.exactProduct(x, y, { scaleA: 3 }), {
    data: Float64Array.of(3 * 2 ** -32),
    shape: [],
  });
  assert.deepEqual(
    [...(await mmaemu.exactProduct(a, b, { transposeB: true })).data],
    [17, 23, 39, 53],
  );
});

test("dot traces the input that tells generations apart", async () => {
  const [x, y] = [
    [-(2 ** 13), -0.5, -0.25, -0.125],
    [2 ** 10, 1, 1, 1],
  ];
  const options = { c: [2 ** 23], aFormat: "fp16", bFormat: "fp16", trace: true };
  const results = [];
  for (const gpu of ["v100", "a100", "h100"])
    results.push(await mmaemu.dot(x, y, { ...options, gpu }));
  assert.deepEqual(
    results.map(({ data }) => data[0]),
    [0, -0.5, -0.75],
  );
  const [step] = results[2].trace[0].steps;
  assert.deepEqual([step.exponent, step.terms[4].value, step.terms[4].kept], [23, -0.125, 0]);

  const { trace } = await mmaemu.dot([NaN], [1], { trace: true });
  assert.equal(trace[0].steps[0].terms[1].value, NaN);
});

test("a custom preset is an object, or its name", async () => {
  const numbers = { block: 16, term: 9, result: 7, fp16Floor: -20, late: true, chunk: 64 };
  const { name, modes } = mmaemu.preset(numbers);
  assert.deepEqual(
    [modes[0].unit.fp16Floor, modes[0].unit.late, modes[0].slowChunk],
    [-20, true, 64],
  );
  const x = mmaemu.random([20, 20]);
  const split = { S: 2, scheme: "serial" };
  assertSameBits(
    await mmaemu.scaledMm(x, x, { preset: numbers, splitk: split }),
    await mmaemu.scaledMm(x, x, { preset: name, splitk: "2,serial" }),
  );
  await assertRefused(() => mmaemu.preset({ block: 16, term: 9 }), /needs result/);
  await assertRefused(() => mmaemu.preset({ ...numbers, bits: 1 }), /unknown key 'bits'/);
});

test("diff sorts mismatches by kind", async () => {
  const result = mmaemu.diff(
    Float32Array.of(0, 1, NaN, 2),
    Float32Array.of(-0, 1 + 2 ** -22, 1, 2),
  );
  assert.deepEqual(
    [result.mismatches, result.zeroSign, result.oneNan, result.maxUlps],
    [3, 1, 1, 2],
  );
  assert.deepEqual(result.first[2], {
    index: [2],
    x: NaN,
    y: 1,
    xBits: "0x7FC00000",
    yBits: "0x3F800000",
    ulps: null,
  });
  await assertRefused(() => mmaemu.diff(a, [1, 2, 3]), /shapes differ/);
});

test("files are read row-major, and written so that they read back", async () => {
  const fortran = mmaemu.readTensor(corpus("npy/seed-fortran.npy"), "x.npy");
  assert.deepEqual([fortran.shape, [...fortran.data]], [[2, 3, 2], [...Array(12).keys()]]);
  assert.deepEqual(
    [...mmaemu.readTensor(corpus("text/seed-excel.csv"), "x.CSV").data],
    [1.5, -2, 3, 4.25],
  );
  const checkpoint = corpus("safetensors/seed.safetensors");
  assert.deepEqual(
    mmaemu.readTensor(checkpoint, "m.safetensors", "i").data,
    BigInt64Array.of(0n, 1n, 2n),
  );

  const tensors = {
    "fc.weight": mmaemu.random([3, 2, 5], { format: "bf16" }),
    scale_inf: mmaemu.random([4]),
  };
  const file = mmaemu.writeSafetensors(tensors);
  assert.deepEqual(mmaemu.tensorNames(file.buffer), Object.keys(tensors));
  for (const [name, tensor] of Object.entries(tensors)) {
    assert.deepEqual(mmaemu.readTensor(file, "m.safetensors", name), { ...tensor, notes: [] });
  }
  assert.equal(mmaemu.readTensor(file, "m.safetensors:fc.weight").format, "bf16");
  const raw = mmaemu.readTensor(mmaemu.writeTensor(mmaemu.encode(a, "e5m2"), "a.npy"), "a.npy");
  assert.match(raw.notes[0], /format/);
  await assertRefused(() => mmaemu.decode(raw), /needs their format/);
  assert.deepEqual([...mmaemu.decode({ ...raw, format: "e5m2" }).data], a.data);
  assert.equal(new TextDecoder().decode(mmaemu.writeTensor(a, "a.csv")), "1,2\n3,4\n");
  await assertRefused(
    () => mmaemu.readTensor(file.subarray(0, -1), "m.safetensors"),
    /m\.safetensors: the file is truncated/,
  );
  await assertRefused(() => mmaemu.readTensor(file, "m.pt"), /pickles/);
  await assertRefused(
    () => mmaemu.readTensor("1,2", "a.csv"),
    /Uint8Array or an ArrayBuffer; it is String/,
  );
});

test("a wrong array or option is named, and the module goes on working", async () => {
  const codes = (data, format, shape = [2, 2]) => ({ data, shape, format });
  const detached = new Uint8Array(4);
  structuredClone(detached.buffer, { transfer: [detached.buffer] });
  const circular = {};
  circular.preset = circular;
  for (const [operand, options, message] of [
    [codes(new Float32Array(4), "e4m3"), hopper, /e4m3 is a Uint8Array, not 'Float32Array'/],
    [codes(new Uint8Array(8), "bf16"), hopper, /bf16 is a Uint16Array/],
    [codes(new Uint8ClampedArray(4)), hopper, /'Uint8ClampedArray'/],
    [codes(new Uint8Array(4)), hopper, /\{ aFormat: "e4m3" \}/],
    [codes(new Uint16Array(4)), hopper, /\{ aFormat: "bf16" \}/],
    [codes(new Uint8Array(5), "e4m3"), hopper, /\[2, 2\] has 4 elements, but the data has 5/],
    [codes(detached, "e4m3"), hopper, /the data has 0/],
    [codes(new Uint8Array(4), "fp8"), hopper, /unknown format 'fp8'/],
    [codes(new Uint8Array(4), "e4m3", [-2, -2]), hopper, /shape\[0\]/],
    [codes(new Uint8Array(0), "e4m3", [2 ** 30, 2 ** 30, 0]), hopper, /leading dimensions/],
    [codes(new ArrayBuffer(4), "e4m3"), hopper, /its data is ArrayBuffer/],
    [{ data: new Uint8Array(4) }, hopper, /'shape' is missing/],
    [
      [
        [1, 2],
        [3, 4],
      ],
      hopper,
      /element 0 is Array/,
    ],
    [undefined, hopper, /it is Undefined/],
    [matrix([1, 2, 3]), hopper, /K differs/],
    [a, "hopper", /must be an object/],
    [a, { ...hopper, fast: 1 }, /fast: it must be true or false/],
    [a, { ...hopper, out_dtype: "bf16" }, /unknown key 'out_dtype'.*outDtype/],
    [a, { preset: "" }, /it is empty/],
    [a, { ...hopper, scaleA: true }, /scaleA: it must be a number/],
    [a, { ...hopper, scaleA: [1, 2, 3] }, /must be M = 2 values/],
    [a, { ...hopper, splitk: 2 }, /needs a scheme/],
    [a, { ...hopper, signal: {} }, /AbortSignal/],
    [a, { ...hopper, splitk: NaN }, /'nan' is not auto/],
    [a, { ...hopper, splitk: { S: 1, schem: "serial" } }, /unknown key 'schem'/],
    [a, { profile: "ada", workspace: Infinity }, /workspace: it must be an integer/],
    [a, { ...hopper, scaleA: () => 2 }, /scaleA: it must be a number/],
    [a, circular, /cannot be read/],
  ]) {
    await assertRefused(() => mmaemu.scaledMm(operand, b, options), message);
  }
});

test("what is too large for the module's memory is refused before any is taken", async () => {
  const before = mmaemu.memoryBytes();
  const tall = mmaemu.random([50_000, 1]);
  const options = { transposeB: true };
  await assertRefused(
    () => mmaemu.scaledMm(tall, tall, { ...hopper, ...options }),
    /10 GB, and WebAssembly's memory holds 2/,
  );
  await assertRefused(() => mmaemu.exactProduct(tall, tall, options), /20 GB/);
  await assertRefused(() => mmaemu.random([2 ** 20, 2 ** 20]), /WebAssembly's memory/);
  assert.equal(mmaemu.memoryBytes(), before);
});

test("an allocation that fails is an error too", async () => {
  // The codes fit, but not their values as well.
  const own = await library.load();
  const ones = (count) => ({
    data: new Uint8Array(count).fill(0x38),
    shape: [count],
    format: "e4m3",
  });
  assert.throws(() => own.decode(ones(480e6)), {
    name: "InvalidArgumentError",
    message: /not fit/,
  });
  assert.deepEqual([...own.decode(ones(1)).data], [1]);
});

test("10,000 calls in a row, good and bad, do not grow the memory", async () => {
  const own = await library.load();
  const x = own.random([64, 64], { format: "fp32" });
  const row = own.random([64]);
  const calls = [
    () => own.scaledMm(own.quantize(x), x, { profile: "ada", round: true }),
    () => own.scaledMm(x, x, hopper).catch(() => {}),
    () => own.dot(row, row, { trace: true }),
    () => own.explain(1, 16, 2 ** 20, { preset: "hopper", splitk: "64,contiguous" }),
    () => own.readTensor(own.writeTensor(x, "x.npy"), "x.npy"),
  ];
  for (const call of calls) await call();
  const before = own.memoryBytes();
  // Each call handles over 16 kB, so any leak of its data would pass the spare memory many times.
  for (let i = 0; i < 10_000; i++) await calls[i % calls.length]();
  assert.equal(own.memoryBytes(), before);
});

test("the module is under 400 kB gzipped, and holds no table", () => {
  const dist = join(packageFolder, "dist");
  const size = gzipSync(readFileSync(join(dist, "mmaemu.wasm"))).length;
  assert.ok(size < 400_000, `${size} bytes`);
  for (const table of readdirSync(join(dist, "tables"))) {
    const start = readFileSync(join(dist, "tables", table)).subarray(0, 64);
    assert.ok(!readFileSync(join(dist, "mmaemu.wasm")).includes(start));
  }
});

test("plan() is scaledMm()'s plan, and a refusal has its remedies as data", async () => {
  const [a, b] = [mmaemu.random([16, 64], { format: "fp32" }), mmaemu.random([64, 16])];
  const options = { gpu: "l4", quantize: true, splitk: "2,serial" };
  const [planned, { plan }] = [
    await mmaemu.plan(a, b, options),
    await mmaemu.scaledMm(a, b, options),
  ];
  for (const key of ["preset", "split", "schedule", "recipe", "backend", "warnings"])
    assert.deepEqual(planned[key], plan[key]);
  assert.equal(mmaemu.outline(a, b, options).a.quantized, true);
  assert.throws(() => mmaemu.outline(a, b, { ...options, bias: [1, 2] }), /bias/);

  const refusal = await mmaemu.plan([1], [1], { profile: "ada" }).catch((error) => error);
  const remedies = [{ option: "preset", value: "ada", effect: "for its arithmetic alone" }];
  assert.deepEqual(refusal.remedies, remedies);
  assert.equal(
    refusal.message,
    `${refusal.reason}. Use { preset: "ada" } for its arithmetic alone`,
  );
  const { validation } = await mmaemu.explain(1, 1, 1, { profile: "ada" });
  assert.deepEqual(validation, {
    name: refusal.name,
    message: refusal.message,
    subject: "",
    detail: refusal.reason,
    reason: refusal.reason,
    remedies,
  });
});
