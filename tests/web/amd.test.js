// AMD's units in the playground, against the native command.
import assert from "node:assert/strict";
import { join } from "node:path";

import {
  assertAccessible,
  assertCopiesAgree,
  field,
  hashes,
  pageTest,
  region,
  scores,
  shows,
  site,
} from "./site.js";
import { command, filesFolder } from "../support/package.js";

const folder = filesFolder();
const shaOf = (words) => command([...words.split(" "), "--out-dtype=bf16"], folder).sha256;

async function assertSidesAre(page, data, gpus) {
  const expected = gpus.map((gpu) => shaOf(`gemm ${data} --fast --gpu ${gpu}`));
  for (const [index, sha] of expected.entries()) await shows(hashes(page).nth(index), sha);
  await assertCopiesAgree(page, expected[0], folder);
}

pageTest("the gallery has six answers to one sum, and RDNA 3's integers", async (page) => {
  await page.goto(site);
  await page.getByRole("link", { name: "Six AMD answers" }).click();
  await shows(page.getByRole("heading", { level: 1 }), /six answers/);
  assert.deepEqual(await scores(page), ["-0.875", "-0.875", "0", "-0.375", "-0.5", "-1.875", "-1"]);
  await shows(
    region(page, "Diagram 6").locator(".treatment").last(),
    /second half, floored at 2-1/,
  );
  await shows(region(page, "Diagram 2").locator(".tally"), "2 shortened");
  await assertAccessible(page);
  await page.reload();
  await shows(region(page, "Result 6").locator(".number"), "-1");

  await page.getByRole("link", { name: "RDNA 3's integers" }).click();
  await shows(region(page, "Diagram 3").locator(".treatment"), /signs unlike c's/);
  assert.deepEqual(await scores(page), ["55", "55", "55", String(55 + 2 ** -18)]);
});

pageTest("a unit that lacks the inputs names its own", async (page) => {
  await page.goto(site);
  await field(page, "Preset 1").selectOption("cdna3");
  await shows(region(page, "Result 1").locator(".problem"), /e4m3fnuz and e5m2fnuz.*Use Inputs/);
  await field(page, "Inputs").selectOption("e4m3fnuz");
  await shows(region(page, "Diagram 1"), /even k, floored/);
});

pageTest("each side of a GEMM makes the codes that its GPU takes", async (page) => {
  const seeded = "--random 16,32,256 --seed 0";
  for (const [settings, words] of [
    ["", "--quantize"],
    ["&convert=exact", ""],
    ["&inputs=tf32&convert=auto&tf32Rounding=auto", "--a tf32 --b tf32 --round"],
  ]) {
    await page.goto("about:blank");
    await page.goto(`${site}#v=1&view=gemm&m=16&n=32&k=256&x=gpu.h100&y=gpu.mi300x${settings}`);
    await assertSidesAre(page, `${seeded} ${words}`.trim(), ["h100", "mi300x"]);
    await shows(region(page, "Side Y"), /makes its own codes/);
  }
});

pageTest("an e4m3 checkpoint is converted for an MI300X, which says so", async (page) => {
  await page.goto(`${site}#v=1&view=gemm&data=files&x=gpu.mi300x&y=gpu.h100`);
  await field(page, "File for A").setInputFiles(join(folder, "x.npy"));
  await field(page, "File for B").setInputFiles(join(folder, "static.safetensors"));
  await assertSidesAre(page, "x.npy static.safetensors:l.weight --quantize", ["mi300x", "h100"]);
  await shows(region(page, "Side X"), /converted as vLLM does it/);
});

pageTest("FNUZ inputs find their own sides", async (page) => {
  await page.goto(`${site}#v=1&view=gemm&m=16&n=32&k=256&inputs=e4m3fnuz`);
  await shows(hashes(page).first(), shaOf("gemm --random 16,32,256 --quantize --preset cdna3"));
});
