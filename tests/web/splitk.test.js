// The split-K view, against the native command.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { button, copies, drop, field, pageTest, region, runCopies, shows, site } from "./site.js";
import { command, scratchFolder } from "./support.js";

const explain = (words) => command(["explain", ...words.split(" "), "--fast", "--out", "bf16"]);
const decision = (page) => region(page, "Decision").locator(".number");
const titleOf = ({ S, scheme }) => (S === 1 ? "S = 1" : `S = ${S}, ${scheme}`);

async function assertPlanIs(page, { split, steps, schedule }) {
  await shows(decision(page), split ? titleOf(split) : "Unknown");
  const told = Array.from({ length: 6 }, (_, index) =>
    steps[index] ? `${steps[index].decided ? "Yes" : "No"}: ${steps[index].reason}` : "Not reached",
  );
  for (const [index, text] of told.entries())
    await shows(page.locator(".steps span").nth(index), text);
  assert.equal(await page.locator(".steps [aria-current]").count(), split ? 1 : 0);
  if (!split || split.S === 1) return;

  const order = await page.locator(".order li").allTextContents();
  assert.deepEqual(
    order.map((text) => text.match(/\d+/g).map(Number)),
    schedule.order,
  );
  const tiles = schedule.splits.flatMap(({ k_ranges }) =>
    k_ranges.flatMap(([begin, end]) =>
      Array.from(
        { length: (end - begin) / schedule.tile },
        (_, index) => begin + index * schedule.tile,
      ),
    ),
  );
  await shows(
    region(page, "Tiles").locator("svg"),
    new RegExp(`${tiles.map((k) => `k = ${k} to ${k + schedule.tile - 1}`).join("")}$`),
  );
}

pageTest("the steps, tiles, order and map are the command's", async (page) => {
  await page.goto(site);
  await page.getByRole("link", { name: "Split-K" }).click();
  await assertPlanIs(page, explain("16 256 4096 --profile ada"));

  await page.getByText(/^As a table/).click();
  const rows = await page
    .locator(".ranges tbody tr")
    .evaluateAll((all) => all.map(({ cells }) => [...cells].map((cell) => cell.textContent)));
  const { sweep } = explain("16 256 4096 --profile ada --sweep-m 1:4096");
  const recorded = explain("16 256 4096 --profile ada --sweep-m 1:4096 --strict").sweep;
  let next = 1;
  for (const [sizes, split, known] of rows) {
    const [from, to = from] = sizes.replaceAll(",", "").split("–").map(Number);
    assert.equal(from, next);
    for (; next <= to; next++) {
      const [range, strict] = [sweep, recorded].map((ranges) =>
        ranges.find((each) => each.to >= next),
      );
      assert.deepEqual(
        [split, known],
        range.S ? [titleOf(range), strict.S ? "recorded" : "inferred"] : ["unknown", "unknown"],
      );
    }
  }
  assert.equal(next, 4097);
  assert.equal(new Set(rows.map((row) => row[2])).size, 3);

  await button(page, "17–31").click();
  await assertPlanIs(page, explain("17 256 4096 --profile ada"));
  const map = page.getByRole("img", { name: /number of splits/ });
  await map.click({ position: { x: (await map.boundingBox()).width - 40, y: 100 } });
  await shows(page.locator(".steps [aria-current]"), /an inference/);

  await field(page, "Split-K").fill("7,pairwise");
  await assertPlanIs(page, explain("16 256 4096 --profile ada --splitk 7,pairwise"));
  await shows(region(page, "Decision").locator(".warning"), /7/);
  const printed = runCopies(await copies(page), scratchFolder());
  assert.match(printed.command, /S = 7/);
  assert.deepEqual([printed.cpp, printed.javascript], ["7,pairwise\n", "7 pairwise explicit\n"]);
  assert.equal(printed.python, printed.javascript);
});

pageTest("models' layers fill the shape, and a refusal is told", async (page) => {
  await page.goto(`${site}#v=1&view=splitk&profile=hopper`);
  const layers = {
    "GPT-2, MLP down": "768 3072 --profile hopper",
    "Evo 2 7B, projection": "12288 4096 --profile hopper-te",
    "Llama 3 8B, MLP down": "4096 14336 --profile hopper",
  };
  for (const [layer, words] of Object.entries(layers)) {
    await field(page, "A model's layer").selectOption(layer);
    await shows(field(page, "Profile"), words.split(" ").at(-1));
    await assertPlanIs(page, explain(`16 ${words}`));
  }
  await field(page, "N").fill("100");
  await shows(decision(page), "Rejected");
  await shows(region(page, "Decision").getByRole("alert"), /multiple of 16/);
});

pageTest("a user's own table adds its profile, here and in the GEMM view", async (page) => {
  const folder = scratchFolder();
  const platform = {
    gpu: "<i>Lab</i> GPU",
    capability: "sm_90",
    sm_count: 132,
    cublaslt: "13.1.0",
  };
  writeFileSync(
    join(folder, "lab.json"),
    JSON.stringify({ id: "lab", platform, profiles: [{ name: "lab", workspace: 1 << 20 }] }),
  );
  writeFileSync(
    join(folder, "lab.csv"),
    "M,N,K,a,b,out,fast,workspace,S,custom_option\n8,64,3072,e4m3,e4m3,bf16,1,1048576,4,1\n",
  );
  mkdirSync(join(folder, "mine"));
  command("tables import lab.json lab.csv -o mine/lab.zst".split(" "), folder);
  const table = readFileSync(join(folder, "mine/lab.zst"));
  const withTable = (words) =>
    command(`${words} --profile lab --fast --out-dtype bf16`.split(" "), folder, {
      MMAEMU_TABLE_PATH: "mine",
    });

  await page.goto(`${site}#v=1&view=splitk&profile=lab&m=8&n=64&k=3072`);
  await shows(region(page, "The call").getByRole("alert"), /No table here has the profile lab/);
  await drop(page.locator(".drop"), { "cut.zst": table.subarray(0, -5) });
  await shows(region(page, "The call").getByRole("alert").last(), /^cut\.zst: /);
  await drop(page.locator(".drop"), { "lab.zst": table });
  await assertPlanIs(page, withTable("explain 8 64 3072"));
  await shows(region(page, "Decision"), /<i>Lab<\/i> GPU/);
  await shows(page.locator(".ranges"), /8S = 4, contiguousrecorded/);

  await page.goto(`${site}#v=1&view=gemm&x=profile.lab&m=8&n=64&k=3072`);
  await shows(
    page.locator(".download code").first(),
    withTable("gemm --random 8,64,3072 --quantize").sha256,
  );
});
