// The attention view.
import assert from "node:assert/strict";

import { command, scratchFolder } from "../support/package.js";
import {
  assertAccessible,
  button,
  copies,
  field,
  pageTest,
  phone,
  region,
  runCopies,
  shows,
  site,
} from "./site.js";

const view = `${site}#v=1&view=attention`;
const headline = (page) => page.locator("[role=status]:not(.stale) > .headline");
const percent = (share) =>
  share.toLocaleString("en", { style: "percent", maximumSignificantDigits: 3 });
const errorOf = (...words) => command(["attention", ...words]).error;

pageTest("it opens on one chain against two levels, with the command's errors", async (page) => {
  await page.goto(site);
  await page.getByRole("link", { name: "Attention" }).click();
  const problem = ["--random=1,4,65536,128", "--format=e4m3", "--v-mean=1"];
  const [x, y] = ["fa3", "fa3-vllm"].map((kernel) => errorOf(...problem, `--kernel=${kernel}`));
  assert.ok(x.total > 100 * y.total);
  await shows(
    headline(page),
    `At 65,536 keys, X is off by ${percent(x.total)} and Y is off by ${percent(y.total)}`,
  );
  const adding = page.getByRole("row", { name: "Adding up" }).getByRole("cell");
  assert.deepEqual(
    await adding.allTextContents(),
    [x, y].map(({ accumulating }) => percent(accumulating)),
  );

  await region(page, "Error by context")
    .getByRole("img")
    .click({ position: { x: 60, y: 100 } });
  await shows(field(page, "Keys"), 128);
  await field(page, "Keys").fill("1000");
  await shows(page.locator(".halves:not(.stale) .hint").first(), /5 of 5 blocks/);
  await shows(page.locator(".running tbody th").first(), "896");
  await assertAccessible(page);
  await button(page, "Close").click();
  await page.locator(".running").first().waitFor({ state: "detached" });
});

pageTest(
  "a side that is refused says why, and each copied program gives the errors",
  async (page) => {
    await page.goto(
      `${view}&keys=700&size=64&mean=-0.5&seed=3&yKernel=torch&yGpu=a100&xSplits=2&ySplits=auto`,
    );
    await shows(region(page, "Side Y").getByRole("alert"), /not e4m3\. Use FlashAttention-3/);
    await shows(headline(page), /^At 700 keys, X is off by [\d.]+%$/);
    await field(page, "Format").selectOption("fp16");
    await shows(region(page, "Side Y"), /blocks of 256, S = 3, by the build's rule/);
    await shows(headline(page), /and Y is off/);

    const problem = ["--random=1,4,700,64", "--format=fp16", "--v-mean=-0.5", "--seed=3"];
    const totals = [["--kernel=fa3", "--splits=2"], ["--gpu=a100"]].map(
      (own) => errorOf(...problem, ...own).total,
    );
    await shows(
      headline(page),
      `At 700 keys, X is off by ${percent(totals[0])} and Y is off by ${percent(totals[1])}`,
    );
    const printed = runCopies(await copies(page), scratchFolder());
    const numbers = (text) => text.trim().split("\n").map(Number);
    assert.deepEqual(
      [printed.python, printed.javascript, printed.cpp].map(numbers),
      Array(3).fill(totals),
    );
    assert.deepEqual(
      [...printed.command.matchAll(/error +(\S+)/g)].map(([, total]) => Number(total)),
      totals.map((total) => Number(total.toPrecision(2))),
    );
  },
);

pageTest(
  "it fits a phone, and refuses a column that the head lacks",
  async (page) => {
    await page.goto(`${view}&keys=2048&at=2048&column=200`);
    await shows(region(page, "One row").getByRole("alert"), /has no \[0, 200\]/);
    await field(page, "Column").fill("7");
    await shows(page.locator(".running").last(), /The output is/);
    await shows(headline(page), /At 2,048 keys/);
    await assertAccessible(page);
  },
  phone,
);
