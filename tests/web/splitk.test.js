// The split-K view, against the native command.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import {
  assertAccessible,
  button,
  choose,
  copies,
  drop,
  field,
  hashes,
  pageTest,
  region,
  runCopies,
  shows,
  site,
} from "./site.js";
import { command, scratchFolder } from "../support/package.js";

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
  const known = { table: "recorded", envelope: "inferred" };
  assert.deepEqual(
    rows.map(([sizes, split, how]) => [sizes.replaceAll(",", ""), split, how.split(" or ").sort()]),
    sweep.map((range) => [
      range.from === range.to ? `${range.from}` : `${range.from}–${range.to}`,
      range.S ? titleOf(range) : "unknown",
      range.S ? range.sources.map((source) => known[source]).sort() : ["unknown"],
    ]),
  );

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

pageTest("the answer comes first: changes, never changes or unknown", async (page) => {
  const answer = region(page, "Answer");
  const [, second] = explain("1 3584 18944 --profile hopper --sweep-m 1:64").sweep;
  for (const [settings, expected] of [
    [
      "profile=hopper&n=3584&k=18944&to=64",
      new RegExp(`Changes at M = ${second.from}The split goes from .* to “${titleOf(second)}”`),
    ],
    ["profile=ada&n=256&k=4096", /Changes between M = 64 and 80.*No recording settles 767 sizes/],
    ["profile=ada&n=256&k=4096&splitk=assume", /Changes between M = 64 and 80/],
    ["profile=hopper&n=48&k=3008", /UnknownIt is S = 1 wherever it is known/],
    ["profile=hopper&n=48&k=3008&strict=1", /UnknownNo M up to 4,096/],
    ["profile=hopper-ws0", /Never changes.*no choice/],
    ["profile=hopper&n=4096&k=4096", /Never changesIt is S = 1 at every M up to 4,096/],
  ]) {
    await page.goto(`${site}#v=1&view=splitk&${settings}`);
    await shows(answer, expected);
  }
  await shows(page.locator("summary").last(), "As a table of 1 range");
  assert.ok((await answer.boundingBox()).y < (await region(page, "The call").boundingBox()).y);
});

pageTest("models' layers fill the shape and nothing else, and a refusal is told", async (page) => {
  await page.goto(`${site}#v=1&view=splitk&profile=hopper-te`);
  await field(page, "A model's layer").selectOption("GPT-2, MLP down");
  await assertPlanIs(page, explain("16 768 3072 --profile hopper-te"));
  await shows(field(page, "Profile"), "hopper-te");
  await field(page, "Profile").selectOption("hopper");
  await field(page, "A model's layer").selectOption("Evo 2 7B, projection");
  await assertPlanIs(page, explain("16 12288 4096 --profile hopper"));
  await button(page, "Use hopper-te").click();
  await shows(field(page, "Profile"), "hopper-te");

  // Several have one shape.
  for (const title of (
    await field(page, "A model's layer").locator("option").allTextContents()
  ).slice(1)) {
    await field(page, "A model's layer").selectOption(title);
    await shows(field(page, "A model's layer"), title);
  }
  await field(page, "N").fill("100");
  await shows(decision(page), "Rejected");
  await shows(region(page, "Decision").getByRole("alert"), /multiple of 16/);
});

pageTest("a derived profile opens, and its split is not both verified and not", async (page) => {
  const words = "16 1024 8192 --profile hopper-ws4194304";
  await page.goto(`${site}#v=1&view=splitk&profile=hopper-ws4194304&m=16&n=1024&k=8192`);
  await assertPlanIs(page, explain(words));
  await shows(region(page, "Decision"), /recorded, verified.*is experimental under/);
  assert.doesNotMatch(await region(page, "Decision").textContent(), /not verified/);
  const { split, warnings } = explain(words);
  assert.ok(split.verified);
  assert.doesNotMatch(warnings[0].message, /not verified/);
});

pageTest(
  "a slow download of a table is shown, and a failed one can be tried again",
  async (page) => {
    const held = [];
    await page.context().route("**/*.zst", (route) => held.push(route));
    await page.goto(`${site}#v=1&view=splitk`);
    await shows(region(page, "Answer"), /Loading the split-K tables/);
    await page.getByRole("link", { name: "GEMM" }).click();
    await shows(page.locator(".runner"), /Loading the split-K tables/);
    await page.context().route("**/*.zst", (route) => route.fulfill({ status: 503 }));
    for (const route of held) await route.fulfill({ status: 503 });
    await shows(page.locator("#gemm .problem-box"), /HTTP status 503\.Try again/);
    await shows(page.locator(".runner"), /cannot run/);

    await page.context().unrouteAll();
    await button(page, "Try again").click();
    await shows(page.locator(".runner"), /Done/);
    await page.getByRole("link", { name: "Split-K" }).click();
    await shows(region(page, "Answer"), /Changes/);
    await assertPlanIs(page, explain("16 256 4096 --profile ada"));
    assert.equal(await page.locator(".problem-box").count(), 0);
  },
  { expected: /503/ },
);

/** A table with the profiles lab and lab-big, which splits one shape `S` ways under the second. */
function labTable(S) {
  const folder = scratchFolder();
  const platform = {
    gpu: "<i>Lab</i> GPU",
    capability: "sm_90",
    sm_count: 132,
    cublaslt: "13.1.0",
  };
  const profiles = [
    { name: "lab", workspace: 1 << 20 },
    { name: "lab-big", workspace: 1 << 25 },
  ];
  writeFileSync(join(folder, "lab.json"), JSON.stringify({ id: "lab", platform, profiles }));
  writeFileSync(
    join(folder, "lab.csv"),
    `M,N,K,a,b,out,fast,workspace,S,custom_option\n8,64,3072,e4m3,e4m3,bf16,1,${1 << 25},${S},1\n`,
  );
  mkdirSync(join(folder, "mine"));
  command("tables import lab.json lab.csv -o mine/lab.zst".split(" "), folder);
  return {
    bytes: readFileSync(join(folder, "mine/lab.zst")),
    run: (words) =>
      command(`${words} --profile lab-big --fast --out-dtype bf16`.split(" "), folder, {
        MMAEMU_TABLE_PATH: "mine",
      }),
  };
}

pageTest(
  "a user's own table gives the profile that a link asks for, and can be replaced",
  async (page) => {
    await page.goto(`${site}#v=1&view=splitk&profile=lab-big&m=8&n=64&k=3072`);
    await shows(region(page, "The call").getByRole("alert"), /lab-big.*drop/is);
    await drop(region(page, "The call").locator(".drop"), {
      "cut.zst": labTable(4).bytes.subarray(0, -5),
    });
    await shows(region(page, "The call").getByRole("alert").last(), /^cut\.zst: /);
    for (const S of [4, 3]) {
      const { bytes, run } = labTable(S);
      await drop(region(page, "The call").locator(".drop"), { "lab.zst": bytes });
      await assertPlanIs(page, run("explain 8 64 3072"));
      await shows(page.locator(".ranges"), new RegExp(`8S = ${S}, contiguousrecorded`));
    }
    await shows(region(page, "Decision"), /<i>Lab<\/i> GPU/);
    await shows(region(page, "The call").locator(".drop"), /lab.zst replaced lab/);
    await button(page, "Use lab").click();
    await shows(field(page, "Profile"), "lab");
  },
);

pageTest("the GEMM view takes a table too", async (page) => {
  await page.goto(`${site}#v=1&view=gemm&m=8&n=64&k=3072`);
  for (const S of [4, 3]) {
    const { bytes, run } = labTable(S);
    await choose(page, "Your own table", "lab.zst", bytes);
    if (S === 4) await button(page, "Use lab-big for X").click();
    await shows(hashes(page).first(), run("gemm --random 8,64,3072 --quantize").sha256);
  }
  await button(page, "Share or copy").click();
  await shows(page.locator("dialog[open]"), /needs your table too/);
});

pageTest("an unknown split can be predicted, as by the command", async (page) => {
  await page.goto(`${site}#v=1&view=splitk&profile=hopper&m=24&n=320&k=12288`);
  await shows(region(page, "Answer"), /Unknown.*A prediction gives “S = 4, contiguous” at M = 1–/);
  await button(page, "Predict the likeliest split").click();
  await shows(
    decision(page),
    titleOf(explain("24 320 12288 --profile hopper --splitk predict").split),
  );
  await shows(region(page, "Decision"), /predicted, not verified, with a confidence of \d/);
  await shows(page.locator(".steps [aria-current] b"), "Can it be predicted?");
  await shows(region(page, "Answer"), /Likely changes at M = \d/);
});

pageTest("a dropped config.json gives an answer for each layer", async (page) => {
  const config = {
    model_type: "<b>qwen2",
    hidden_size: 3584,
    intermediate_size: 18944,
    num_attention_heads: 28,
    num_key_value_heads: 4,
  };
  const [card, label] = [region(page, "Your model"), "A model's config.json"];
  await page.goto(`${site}#v=1&view=splitk&profile=hopper&to=512`);
  await choose(page, label, "config.json", Buffer.from("{}"));
  await shows(card.getByRole("alert"), /lacks hidden_size/);
  await choose(page, label, "config.json", Buffer.from(JSON.stringify(config)));
  const down = card.getByRole("row", { name: /^down_proj/ });
  await shows(down, /N\s=\s3,584, K\s=\s18,944Changes at M = 25/);
  await shows(card.getByRole("status"), config.model_type);
  await assertAccessible(page);
  await button(page, "down_proj").click();
  await shows(region(page, "Answer").locator(".headline"), "Changes at M = 25");
  await field(page, "Tensor-parallel size").fill("2");
  await shows(down, /K\s=\s9,472/);
  await field(page, "Tensor-parallel size").fill("3");
  await shows(card.getByRole("alert"), /28 attention heads/);
});
