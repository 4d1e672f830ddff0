// Where the module and its tables come from.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { library, packageFolder, root, serve } from "../support/package.js";

const h100 = "heur_h100pcie_lt12.8.3.14.zst";
const shipped = (name) => readFileSync(join(root, "tables", name));
const lab = readFileSync(join(root, "tests/fuzz/corpus/table/seed.zst"));
const splitOf = async (mmaemu) =>
  (await mmaemu.explain(16, 1024, 8192, { profile: "hopper" })).split.S;

let answer;
const asked = [];
const origin = await serve((request, response) => {
  asked.push(request.url);
  answer(response);
});

test("a table is fetched once, and only when a call needs it", async () => {
  answer = (response) => response.end(shipped(h100));
  const mmaemu = await library.load({ tablesUrl: `${origin}/my/tables?key=1` });
  await mmaemu.scaledMm([1], [1], { preset: "hopper" });
  await mmaemu.dot([1], [1]);
  assert.deepEqual(asked, []);
  assert.deepEqual(await Promise.all([splitOf(mmaemu), splitOf(mmaemu)]), [3, 3]);
  await splitOf(mmaemu);
  assert.deepEqual(asked, [`/my/tables/${h100}?key=1`]);
});

test("a failed or damaged download is named, and tried again by the next call", async () => {
  const mmaemu = await library.load({ tablesUrl: origin });
  const flipped = Buffer.from(shipped(h100));
  flipped[flipped.length - 1] ^= 1;
  for (const [respond, cause] of [
    [(response) => response.writeHead(404).end(), /HTTP status 404/],
    [(response) => response.destroy(), /fetch failed/],
    [(response) => response.end("<!doctype html>"), /not a split-K table/],
    [(response) => response.end(shipped(h100).subarray(0, 999)), /truncated/],
    [(response) => response.end(flipped), /checksum/],
    [(response) => response.end(lab), /another table, lab/],
  ]) {
    answer = respond;
    await assert.rejects(splitOf(mmaemu), (error) => {
      assert.ok(error instanceof library.InvalidArgumentError);
      assert.ok(error.message.includes(`${origin}/${h100}`));
      assert.match(error.message, cause);
      return true;
    });
  }
  answer = (response) => response.end(shipped(h100));
  assert.equal(await splitOf(mmaemu), 3);
});

test("a signal ends the wait for a table", async () => {
  const mmaemu = await library.load({ tablesUrl: origin });
  const controller = new AbortController();
  answer = () => controller.abort();
  await assert.rejects(mmaemu.scaledMm([1], [1], { signal: controller.signal }), {
    name: "AbortError",
  });
});

test("an own table adds its profiles to that instance alone", async () => {
  const mine = await library.load({ tables: [lab], tablesUrl: join(root, "tables") });
  const options = { profile: "lab", fast: true };
  assert.equal((await mine.explain(1, 32, 512, options)).split.scheme, "pairwise");
  assert.equal((await mine.profiles()).at(-1).name, "lab");
  assert.deepEqual((await mine.addTable(lab)).provenance, { note: "made up" });
  assert.equal((await mine.tables()).length, 3);
  assert.ok("source_sha256" in (await mine.tables())[0].provenance);

  const other = await library.load();
  await assert.rejects(other.addTable(lab.subarray(0, 99)), /truncated/);
  await assert.rejects(other.explain(1, 32, 512, options), /unknown profile 'lab'/);
});

test("the module can be given as bytes, and its absence is named", async () => {
  const wasm = readFileSync(join(packageFolder, "dist/mmaemu.wasm"));
  assert.equal((await library.load({ wasm })).backends()[0].available, true);
  await assert.rejects(library.load({ wasm: "none.wasm" }), {
    name: "BackendUnavailableError",
    message: /none\.wasm/,
  });
  await assert.rejects(
    library.load({ wasm: wasm.subarray(0, 999) }),
    library.BackendUnavailableError,
  );
  const empty = Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0);
  await assert.rejects(library.load({ wasm: empty }), library.BackendUnavailableError);
  await assert.rejects(library.load({ tableUrl: "x" }), /not tableUrl/);
});
