// The package's types and calls, against the table of options.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import ts from "typescript";

import { command, library, root } from "../support/package.js";

const mmaemu = await library.load();
const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const offered = (...calls) =>
  mmaemu.options
    .filter(
      ({ takers }) => takers.includes("javascript") && calls.some((call) => takers.includes(call)),
    )
    .map(({ name }) => camelCase(name));

const file = join(root, "wasm/src/types.ts");
const program = ts.createProgram([file], { noLib: true, types: [] });
const checker = program.getTypeChecker();
const exported = checker.getExportsOfModule(
  checker.getSymbolAtLocation(program.getSourceFile(file)),
);
const keysOf = (type) =>
  checker
    .getDeclaredTypeOfSymbol(exported.find(({ name }) => name === type))
    .getProperties()
    .map(({ name }) => name);

test("the types have exactly the table's options", () => {
  const running = ["signal", "onProgress"];
  for (const [type, expected] of [
    ["PlanOptions", offered("explain")],
    ["GemmOptions", [...offered("gemm"), ...running]],
    ["IdentifyOptions", [...offered("gemm", "identify"), ...running]],
    ["DotOptions", offered("dot")],
    ["AttentionOptions", [...offered("attention"), ...running]],
  ])
    assert.deepEqual(keysOf(type).sort(), expected.sort(), type);
  assert.deepEqual(mmaemu.options, command(["info"]).options);
});

test("each option is read, and an error names it", async () => {
  for (const key of offered("gemm").filter((each) => each !== "threads"))
    await assert.rejects(mmaemu.scaledMm([1], [1], { [key]: () => 0 }), new RegExp(key));
  await assert.rejects(mmaemu.scaledMm([1], [1], { scaleOrder: "last" }), {
    subject: "scaleOrder",
    detail: /^unknown/,
    message: /^scaleOrder: unknown/,
  });
  await assert.rejects(mmaemu.scaledMm([1], [0.3], { preset: "ada" }), {
    subject: "B",
    detail: /^e4m3 cannot hold/,
  });
});
