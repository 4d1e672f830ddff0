// Random sequences of drops, edits, views, Back and Undo. This file keeps its own record of what
// was given. After each run of steps, a fresh page that is given just that must show the same result, and
// the page's own command must print it.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import {
  button,
  choose,
  copies,
  field,
  hashes,
  pageTest,
  paste,
  region,
  scores,
  site,
} from "./site.js";
import {
  command,
  commandEnvironment,
  filesFolder,
  scratchFolder,
  seeded,
} from "../support/package.js";

const folder = filesFolder();
const isFull = Boolean(process.env.MMAEMU_TEST_FULL);
for (const words of [
  "gemm --random 4,160,320 --quantize --preset ada --save-operands pair0.safetensors",
  "gemm --random 4,160,320 --seed 1 --quantize --recipe rowwise --preset ada --save-operands pair1.safetensors",
  "gemm --random 3,320,64 --preset ada --out-dtype fp16 -o half.npy",
])
  command(words.split(" "), folder);

/** Each is dropped under the one name of its kind. */
const kinds = {
  pair: {
    label: "File for A",
    name: "ops.safetensors",
    sources: ["pair0", "pair1"].map((name) => `${name}.safetensors`),
  },
  a: { label: "File for A", name: "x.npy", sources: ["x.npy", "wide.npy", "half.npy"] },
  b: {
    label: "File for B",
    name: "model.safetensors",
    sources: ["static", "comfy", "channels", "deepseek-v3", "compressed-nvfp4", "mxfp8"].map(
      (name) => `${name}.safetensors`,
    ),
  },
};
const bytesOf = (source) => readFileSync(join(folder, source));
const dropKind = (page, kind, source) =>
  choose(page, kinds[kind].label, kinds[kind].name, bytesOf(source));

async function set(page, label, text) {
  const control = field(page, label);
  if (await control.evaluate(({ tagName }) => tagName === "SELECT"))
    await control.selectOption(text);
  else await control.fill(text);
  // The next entry in this field is then a step of its own for Undo.
  await control.blur();
}

/** For each view: its controls and their choices, its other steps, and how its result is read. */
const views = {
  Instruction: {
    controls: {
      Inputs: ["e4m3", "e5m2", "fp16", "bf16", "tf32"],
      Accumulator: ["fp32", "fp16"],
      c: ["0.1", "-3", "1e5"],
      "b[1]": ["0.3", "1000", "-2^-12"],
      Repeat: ["1", "3", "700"],
      "Preset 1": ["ada", "ampere", "rubin_k64"],
    },
    async step(page, given, { pick }) {
      given.row = pick(["1000, 0.3, -7", "[0.1 0.2]", "(3.25, 70000, 1e-6, 5.5)"]);
      await paste(page, given.row);
    },
    restore: (page, { row }) => row && paste(page, row),
    ready: (page) => page.locator(".score").first().waitFor(),
    result: scores,
    printed: (text) =>
      [...text.matchAll(/^ {2}(?:0x\w+ +)?(\S+)$/gm)].map(([, number]) =>
        Math.fround(number.replace(/inf/i, "Infinity")),
      ),
    async expected(page) {
      const shown = await page
        .locator(".score:not(.exact)")
        .evaluateAll((cards) =>
          cards.map((card) => [
            card.querySelector("select").value,
            card.querySelector(".number")?.textContent,
          ]),
        );
      return [...new Map(shown).values()]
        .filter(Boolean)
        .map((text) => Number(text.replace("Inf", "Infinity")));
    },
  },
  GEMM: {
    controls: {
      Recipe: ["auto", "auto", "auto", "auto", "blockwise-cutlass", "rowwise"],
      Output: ["bf16", "fp32"],
      "What X runs on": ["auto", "auto", "gpu.b200", "preset.hopper"],
    },
    async step(page, given, { pick }) {
      const kind = pick(["a", "a", "b", "b", "b", "pair", "scale", "scale"]);
      if (kind === "scale") {
        if ((await field(page, "Scale of B").count()) === 0) return;
        await set(page, "Scale of B", (given.scale = pick(["0.5", "3"])));
        given.scaleRecipe = given.Recipe;
        return;
      }
      if (kind === "pair") given.a = given.b = undefined;
      if (kind !== "a") given.scale = undefined;
      await dropKind(page, kind, (given[kind] = pick(kinds[kind].sources)));
    },
    async restore(page, given) {
      await page.getByRole("radio", { name: "Your files" }).check();
      for (const kind of ["pair", "b", "a"])
        if (given[kind]) await dropKind(page, kind, given[kind]);
      await this.ready(page);
      if (!given.scale) return;
      // Under a later recipe, the field may show only because it is filled.
      await set(page, "Recipe", given.scaleRecipe ?? "auto");
      await set(page, "Scale of B", given.scale);
      await set(page, "Recipe", given.Recipe ?? "auto");
    },
    ready: (page) =>
      page.waitForFunction(() => {
        const status = document.querySelector(".runner [role=status]")?.textContent;
        return (
          status?.endsWith(".") && !document.querySelector("#gemm").textContent.includes("Reading…")
        );
      }),
    result: async (page) => [
      ...(await hashes(page).allTextContents()),
      ...(await page.getByRole("alert").allTextContents()),
    ],
    printed: (text, status) => (status > 1 ? [] : (text.match(/\b[\da-f]{64}\b/g) ?? [])),
    expected: (page) => hashes(page).allTextContents(),
  },
  "Split-K": {
    controls: {
      Profile: ["ada", "hopper", "hopper-te"],
      M: ["8", "80", "2048"],
      "A model's layer": ["GPT-2, MLP down", "Evo 2 7B, projection"],
    },
    restore() {},
    ready: (page) => page.locator(".answer :not(.stale) > .headline").waitFor(),
    result: (page) => page.locator(".answer, .decision").allTextContents(),
    printed: (text) => /^split +S = (\d+)/m.exec(text)?.[1],
    expected: async (page) =>
      /\d+/.exec(await region(page, "Decision").locator(".number").textContent())?.[0],
  },
};

const tab = (page, title) => page.locator(".masthead").getByRole("link", { name: title });

async function visit(page, title) {
  await tab(page, title).click();
  await page.waitForFunction(
    (text) => document.querySelector("[aria-current=page]").textContent === text,
    title,
  );
  await views[title].ready(page);
}

async function freshResult(context, title, given) {
  const page = await context.newPage();
  await page.goto(site + (title === "GEMM" ? "#v=1&view=gemm&data=files" : ""));
  await visit(page, title);
  const view = views[title];
  for (const label of Object.keys(view.controls))
    if (given[label]) await set(page, label, given[label]);
  await view.restore(page, given);
  await view.ready(page);
  const result = await view.result(page);
  await page.close();
  return result;
}

async function copiedResult(page, title, given) {
  const cwd = scratchFolder();
  for (const [kind, { name }] of Object.entries(kinds))
    if (given[kind]) writeFileSync(join(cwd, name), bytesOf(given[kind]));
  const { Command } = await copies(page, ["Command"]);
  const env = { ...commandEnvironment, TMPDIR: cwd };
  const { stdout, status } = spawnSync("bash", ["-ec", Command], { cwd, env, encoding: "utf8" });
  return views[title].printed(stdout, status);
}

const stepsInRun = 4;

async function wander(page, seed, runs) {
  const random = seeded(seed);
  const given = { Instruction: {}, GEMM: {}, "Split-K": {} };
  /** What had been given whenever a view's link was each of these. */
  const record = new Map();
  const shown = () =>
    page.locator("[aria-current=page]").evaluate((link) => [link.textContent, link.hash]);
  const remember = async (title) =>
    record.set(await tab(page, title).getAttribute("href"), structuredClone(given[title]));

  await page.goto(`${site}#v=1&view=gemm&data=files`);
  for (const title of Object.keys(views)) await remember(title);
  if (seed % 2 === 0) await visit(page, "Instruction");
  const taken = [];
  let results = 0;
  for (let step = 0; step < runs * stepsInRun; step++) {
    let [title] = await shown();
    const view = views[title];
    const lacksFiles = title === "GEMM" && !given.GEMM.pair && !(given.GEMM.a && given.GEMM.b);
    const kind = random.pick(
      lacksFiles ? ["own"] : ["own", "own", "own", "edit", "edit", "view", "back", "undo"],
    );
    if (kind === "view") {
      await visit(
        page,
        random.pick(["Instruction", "GEMM", "GEMM", "Split-K"].filter((other) => other !== title)),
      );
    } else if (kind === "back" || kind === "undo") {
      if (kind === "undo") await button(page, "Undo").dispatchEvent("click");
      else if (await page.evaluate(() => navigation.canGoBack)) await page.goBack();
      await page.evaluate(() => new Promise(requestAnimationFrame));
      const [reached, link] = await shown();
      assert.ok(record.has(link), `${kind} led to a case that was never given`);
      given[reached] = structuredClone(record.get(link));
    } else if (kind === "own" && view.step) {
      await view.step(page, given[title], random);
    } else {
      // The first control, on which the others depend, is the likeliest.
      const labels = Object.keys(view.controls);
      const label = random.pick([labels[0], random.pick(labels)]);
      await set(page, label, (given[title][label] = random.pick(view.controls[label])));
    }
    [title] = await shown();
    taken.push(`${kind} ${JSON.stringify(given[title])}`);
    await views[title].ready(page);
    await remember(title);
    if ((step + 1) % stepsInRun !== 0) continue;

    const [result, fresh] = await Promise.all([
      views[title].result(page),
      freshResult(page.context(), title, given[title]),
    ]);
    assert.deepEqual(result, fresh, taken.join("\n"));
    const expected = await views[title].expected(page);
    assert.deepEqual(await copiedResult(page, title, given[title]), expected, taken.join("\n"));
    if (expected?.length) results++;
  }
  assert.ok(results > runs / 4, `only ${results} runs had a result`);
}

for (const seed of isFull ? [1, 2, 3, 4, 5, 6] : [1, 4])
  pageTest(`a random sequence, seed ${seed}`, (page) => wander(page, seed, 20));
