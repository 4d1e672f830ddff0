// Files on the page mean what they mean to the command, with no setting changed.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

import {
  assertAccessible,
  assertCopiesAgree,
  field,
  pageTest,
  region,
  shows,
  site,
  zone,
} from "./site.js";
import { command, filesFolder, root } from "../support/package.js";

const folder = filesFolder();
const choose = (page, letter, ...names) =>
  field(page, `File for ${letter}`).setInputFiles(names.map((name) => join(folder, name)));

async function open(page, settings) {
  await page.goto("about:blank");
  await page.goto(`${site}#v=1&view=gemm&data=files&xFast=0&${settings}`);
}

async function assertBitsAre(page, words) {
  const { sha256 } = command(["gemm", ...words.split(" "), "--out-dtype=bf16"], folder);
  await shows(page.locator(".download code").first(), sha256);
  return sha256;
}

const assertCopiesGive = (page, sha256) => assertCopiesAgree(page, sha256, folder);

pageTest("every layout of the shared requests", async (page) => {
  const requests = JSON.parse(readFileSync(join(root, "tests/support/requests.json")));
  const layouts = requests.filter(
    ({ call, options, error }) =>
      /^gemm x.npy [^/]*safetensors:/.test(call) && Object.keys(options).length === 2 && !error,
  );
  assert.ok(layouts.length > 30);
  for (const { call } of layouts) {
    const location = call.split(" ")[2];
    await open(page, "x=gpu.b200&y=exact");
    await choose(page, "A", "x.npy");
    await choose(page, "B", location.split(":")[0]);
    if (location.endsWith("[1]")) await field(page, "Matrix of the stack").fill("1");
    await assertBitsAre(page, `x.npy ${location} --quantize --gpu b200`);
  }
});

pageTest(
  "a static scale, shards, saved operands and a tensor that is not explained",
  async (page) => {
    await open(page, "x=gpu.h100&y=gpu.l4");
    await choose(page, "A", "x.npy");
    await choose(page, "B", "channels-static.safetensors");
    await assertCopiesGive(
      page,
      await assertBitsAre(page, "x.npy channels-static.safetensors:l.weight --quantize --gpu h100"),
    );

    await choose(page, "B", ...readdirSync(join(folder, "model")).map((name) => `model/${name}`));
    await assertBitsAre(page, "x.npy model:l.weight --quantize --gpu h100");
    await choose(page, "B", "model/model-00001-of-00002.safetensors");
    await shows(zone(page, "b").getByRole("alert"), /model-00002-of-00002.safetensors' is missing/);
    await choose(page, "B", "unread.safetensors");
    await shows(zone(page, "b").getByRole("alert"), /l.weight_zero_point/);

    await open(page, "x=gpu.h100&y=exact");
    await choose(page, "A", "saved.safetensors");
    await assertBitsAre(page, "saved.safetensors:a saved.safetensors:b --gpu h100");
    await assertAccessible(page);
  },
);

pageTest("integers and labels are not guessed at", async (page) => {
  await open(page, "x=preset.hopper&y=preset.ada&convert=exact");
  await choose(page, "B", "plain.csv");
  await choose(page, "A", "int8.npy");
  await assertCopiesGive(page, await assertBitsAre(page, "int8.npy plain.csv --preset hopper"));
  await choose(page, "A", "fnuz.npy");
  await shows(zone(page, "a").getByRole("alert"), /need a stated format.*the box above/);
  await choose(page, "A", "uint8.npy");
  await shows(zone(page, "a").getByRole("alert"), /unsigned integers/);
  await field(page, "The bytes of A are codes of e4m3").check();
  await assertBitsAre(page, "uint8.npy plain.csv --a e4m3 --preset hopper");
  await choose(page, "A", "int8.npy");
  await field(page, "Inputs").selectOption("e5m2xe4m3");
  await shows(zone(page, "a"), /read as codes of e5m2, and not as values/);
  await field(page, "Inputs").selectOption("auto");

  await choose(page, "B", "identity.npy");
  await choose(page, "A", "heading.csv");
  await shows(zone(page, "a").getByRole("alert"), /may be a heading/);
  await field(zone(page, "a"), "Labels in the first row").selectOption("yes");
  await assertCopiesGive(
    page,
    await assertBitsAre(page, "heading.csv identity.npy --header --preset hopper"),
  );
  await assertAccessible(page);
});

pageTest(
  "tf32 rounds as cuBLAS does, and a link without that setting has ties to even",
  async (page) => {
    const words = "ties.npy identity.npy --a tf32 --b tf32 --gpu a100";
    const sha = (more) => command(["gemm", ...`${words}${more}`.split(" ")], folder).sha256;
    await open(page, "x=gpu.a100&y=gpu.h100&out=fp32&inputs=tf32&convert=round");
    await choose(page, "A", "ties.npy");
    await choose(page, "B", "identity.npy");
    await shows(page.locator(".download code").first(), sha(" --tf32-rounding even"));
    await field(region(page, "Data"), "Inputs").selectOption("bf16");
    await field(region(page, "Data"), "Inputs").selectOption("tf32");
    await shows(field(page, "fp32 to tf32"), "even");
    await field(page, "fp32 to tf32").selectOption("auto");
    await shows(page.locator(".download code").first(), sha(""));
    await assertCopiesGive(page, sha(""));
  },
);
