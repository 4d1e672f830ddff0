// One list of good and bad requests, through the native command and through JavaScript.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { bytesOf, command, filesFolder, library, root } from "../support/package.js";

const mmaemu = await library.load();
const folder = filesFolder();
const requests = JSON.parse(readFileSync(join(root, "tests/support/requests.json")));
const numbers = { nan: NaN, "-inf": -Infinity, "-0": -0 };

const snakeCase = (key) => key.replace(/(?<=.)[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
const flagsOf = (options) =>
  Object.entries(options).map(([key, value]) => {
    const flag = `--${value === false ? "no-" : ""}${snakeCase(key).replaceAll("_", "-")}`;
    return typeof value === "boolean" ? flag : `${flag}=${value}`;
  });

/** A result of JavaScript's, with the keys that the command gives it. */
const asJson = (value) =>
  JSON.parse(
    JSON.stringify(value).replace(/"\w+":/g, (key) => (key.length > 4 ? snakeCase(key) : key)),
  );

/** Values that no narrow format holds, saved for the command. */
function operandFiles(shapes) {
  const tensors = shapes.map((shape, stream) => mmaemu.random(shape, { format: "fp32", stream }));
  const names = tensors.map((tensor, index) => {
    writeFileSync(join(folder, `${index}.npy`), mmaemu.writeTensor(tensor, "x.npy"));
    return `${index}.npy`;
  });
  return [tensors, names];
}

/** One of the files of request_files.py. A model's folder is given whole. */
function read(reader, location, options) {
  const [path, tensorName] = location.split(":");
  const [first, entry = ""] = path.split("/");
  if (first.includes("."))
    return reader(readFileSync(join(folder, path)), path, { ...options, tensorName });
  const names = readdirSync(join(folder, first));
  const files = names.map((name) => [name, readFileSync(join(folder, first, name))]);
  return reader(Object.fromEntries(files), entry, { ...options, tensorName });
}

/** The command's words, and what gives the arguments of the same call in JavaScript. */
function bothWays({ gemm, files, dot, call }, { header, index, ...options }) {
  if (gemm) {
    const [m, n, k] = gemm;
    const a = mmaemu.random([m, k], { format: options.aFormat, seed: 5 });
    const b = mmaemu.random([n, k], { format: options.bFormat, seed: 5n, stream: 1 });
    return [
      ["gemm", "--random", gemm.join(), "--seed", "5"],
      () => [a, b, { ...options, transposeB: true }],
    ];
  }
  if (!call) {
    const [[a, b, c], names] = operandFiles(files ?? dot);
    return [[files ? "gemm" : "dot", ...names], () => [a, b, dot ? { ...options, c } : options]];
  }
  const words = call.split(" ");
  const plain = (location) => read(mmaemu.readTensor, location, { header, index });
  return [
    words,
    () => {
      const [a, b] = words
        .slice(1, 3)
        .map((each) => read(mmaemu.readOperand, each, { header, index }));
      for (const [key, value] of Object.entries(options))
        if (/\.(npy|safetensors)/.test(value)) options[key] = plain(value);
      if (words[0] === "identify") return [a, b, plain(words[3]), options];
      return [a, b, words[3] ? { ...options, c: plain(words[3]) } : options];
    },
  ];
}

for (const request of requests) {
  test(JSON.stringify(request), async () => {
    const given = Object.entries(request.options).map(([key, value]) => [
      key,
      numbers[value] ?? value,
    ]);
    const [words, argumentsOf] = bothWays(request, Object.fromEntries(given));
    const native = command([...words, ...flagsOf(request.options)], folder);
    let operands;
    const call = (async () =>
      mmaemu[words[0].replace("gemm", "scaledMm")](...(operands = argumentsOf())))();
    if (request.error) {
      assert.equal(native.validation.name, request.error);
      await assert.rejects(call, library[request.error]);
      await assert.rejects(call, { name: request.error });
      return;
    }
    const result = await call;
    if (request.verdict) {
      assert.deepEqual([result.verdict, native.verdict], [request.verdict, request.verdict]);
      assert.deepEqual(result.report, native.report);
      return;
    }
    assert.equal(createHash("sha256").update(bytesOf(result)).digest("hex"), native.sha256);
    assert.deepEqual(result.shape, native.shape);
    for (const key of ["preset", "recipe", "profile", "split", "unit", "notes", "warnings"]) {
      assert.deepEqual(asJson(result.plan)[key], native[key]);
    }
    if (request.options.trace)
      assert.deepEqual(asJson(result.trace), JSON.parse(JSON.stringify(native.trace)));
    if (words[0] === "dot") return;
    const [a, b, options] = operands;
    const report = asJson(await mmaemu.errorReport(a, b, result, options));
    // The two C libraries' hypot() differ in the last bit, so only the counts are the same.
    assert.deepEqual(
      [report.samples, report.non_finite],
      [native.error.samples, native.error.non_finite],
    );
  });
}

test("explain and the sweep give the command's answers", async () => {
  for (const [sizes, options] of [
    [[16, 256, 4096], { profile: "ada", fast: true }],
    [[33, 272, 5760], { profile: "hopper-te", splitk: "assume" }],
    [[1, 1024, 8192], { profile: "hopper", fast: true }],
    [[1, 3584, 18944], { gpu: "h100", fast: true }],
    [[1, 2048, 2048], { gpu: "l20", aFormat: "bf16", bFormat: "bf16" }],
  ]) {
    const { sweep, validation, backend, ...native } = command([
      "explain",
      ...sizes,
      "--sweep-m=1:100",
      ...flagsOf(options),
    ]);
    const {
      validation: ours,
      backend: ourBackend,
      ...explanation
    } = await mmaemu.explain(...sizes, options);
    assert.deepEqual(asJson(explanation), native);
    assert.equal(ours.name, validation.name);
    assert.equal(ourBackend, backend && "cpu:simd128");
    assert.deepEqual(asJson(await mmaemu.sweepM([1, 100], sizes[1], sizes[2], options)), sweep);
  }
});

test("a call that names nothing is the command's only if it asks to be forgiven", async () => {
  const [a, b] = [mmaemu.random([7, 768]), mmaemu.random([48, 768], { stream: 1 })];
  await assert.rejects(mmaemu.scaledMm(a, b, { transposeB: true }), {
    name: "SplitKUnknownError",
    message: /Use \{ splitk: "1" \} if/,
  });
  const { plan } = await mmaemu.scaledMm(a, b, { transposeB: true, forgiving: true });
  assert.deepEqual(plan.warnings, command(["gemm", "--random", "7,48,768"]).warnings);
});

test("the lists are those of `mmaemu info`", async () => {
  const { version, presets, profiles, gpus } = command(["info"]);
  assert.deepEqual(asJson([mmaemu.version, mmaemu.presets, await mmaemu.profiles(), mmaemu.gpus]), [
    version,
    presets,
    profiles,
    gpus,
  ]);
});
