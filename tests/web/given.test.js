// What is typed or chosen stays as it was given, through other edits, Undo and Back.
import assert from "node:assert/strict";

import { button, copies, field, pageTest, paste, region, scores, shows, site } from "./site.js";

const exact = (page) => region(page, "Exact sum").locator(".number");
const notes = (page) => page.locator(".notice.rounding");
const link = (page, name) => page.getByRole("link", { name, exact: true });
const opening = "129.5025634765625";

pageTest("a format on the way to another rounds nothing for good", async (page) => {
  await page.goto(site);
  await field(page, "Inputs").press("ArrowDown");
  await shows(exact(page), "125.5025634765625");
  for (let step = 0; step < 3; step++) await page.keyboard.press("ArrowDown");
  await shows(field(page, "Inputs"), "fp16");
  await shows(exact(page), opening);
  await shows(notes(page), "");

  await field(page, "c").fill("0.1");
  await field(page, "Accumulator").selectOption("fp16");
  await shows(notes(page), /c from 0.1 to 0.0999755859375/);
  await field(page, "Accumulator").selectOption("fp32");
  await shows(notes(page), /c from 0.1 to 0.10000000149011612/);
});

pageTest("a row keeps its values until its format is chosen, in a link too", async (page) => {
  await page.goto(`${site}#v=1&view=instruction&a=38.38.38&b=38.38.38`);
  await paste(page, "1000, -0, 1e-21");
  await shows(exact(page), 448);
  await field(page, "b[1]").fill("2");
  await field(page, "Repeat").fill("2");
  await shows(exact(page), 896);
  await shows(notes(page), /a\[0\] from 1000 to 448/);

  const { Link } = await copies(page, ["Link"]);
  await page.goto("about:blank");
  await page.goto(Link);
  await field(page, "Inputs").selectOption("bf16");
  await shows(exact(page), "≈2000");
  await shows(field(page, "a[1]"), "-0");
  await shows(notes(page), /^Rounding to bf16 changed a\[2\] from 1e-21 to \S+$/);
});

pageTest("Undo takes back a whole entry, a choice or a link, in its own view", async (page) => {
  await page.goto(site);
  await field(page, "a[2]").selectText();
  await page.keyboard.type("12.0");
  await field(page, "Inputs").selectOption("bf16");
  await link(page, "Small integers").click();
  await shows(exact(page), 70);
  await link(page, "Split-K").click();
  await field(page, "M").fill("32");
  await button(page, "Undo").click();
  await shows(field(page, "M"), 16);
  assert.ok(await button(page, "Undo").isDisabled());

  await link(page, "Instruction").click();
  await shows(exact(page), 70);
  await button(page, "Undo").click();
  await shows(field(page, "a[2]"), 12);
  await page.keyboard.press("Control+z");
  await shows(field(page, "Inputs"), "e4m3");
  await page.keyboard.press("Control+z");
  await shows(exact(page), opening);
  assert.ok(await button(page, "Undo").isDisabled());
  await page.keyboard.press("Control+Shift+z");
  await shows(field(page, "a[2]"), 12);
  await page.waitForURL(/\*12\./);
});

pageTest("Back closes the Share dialog", async (page) => {
  await page.goto(site);
  await link(page, "GEMM").click();
  await field(page, "Seed").waitFor();
  await button(page, "Share or copy").click();
  await page.goBack();
  await link(page, "Small integers").click({ timeout: 5000 });
  await shows(exact(page), 70);
});

pageTest("a case of the gallery keeps the custom preset", async (page) => {
  await page.goto(site);
  await field(page, "Bits kept of each term").fill("4");
  await link(page, "A stalled sum").click();
  await shows(exact(page), 20000);
  await shows(field(page, "Bits kept of each term"), 4);
  await shows(field(page, "Preset 3"), "custom");
  assert.deepEqual(await scores(page), ["20000", "16384", "16384", "32"]);
});

pageTest("no part of a bad entry stays in use", async (page) => {
  await page.goto(site);
  await field(page, "a[2]").selectText();
  await page.keyboard.type("3");
  await shows(exact(page), "134.7525634765625");
  await page.keyboard.type(",5");
  await shows(region(page, "Operands").getByRole("alert"), /Until then it is 1.5/);
  await shows(exact(page), opening);
  await field(page, "a[2]").blur();
  await shows(field(page, "a[2]"), "3,5");
  assert.ok(await button(page, "Undo").isDisabled());

  await link(page, "Split-K").click();
  await field(page, "N").selectText();
  await page.keyboard.type("4,096");
  assert.match((await copies(page, ["Command"])).Command, /^mmaemu explain 16 256 4096 /);
});

pageTest("a title stays only while the results bear it out", async (page) => {
  await page.goto(site);
  await shows(page.locator("h1"), /three answers/);
  for (const position of [1, 3]) await field(page, `Preset ${position}`).selectOption("hopper");
  await shows(page.locator(".agreement"), /They agree/);
  await shows(page.locator("h1"), "One dot product on three tensor cores");
});

pageTest(
  "the last edit outlasts a link that follows at once, and a visit to the manual",
  async (page) => {
    await page.goto(site);
    await field(page, "a[2]").fill("5");
    await field(page, "a[2]").evaluate(async (input) => {
      input.value = "6";
      input.dispatchEvent(new Event("input"));
      await new Promise((resume) => setTimeout(resume));
      document.querySelector('.masthead a[href*="splitk"]').click();
    });
    await field(page, "Profile").waitFor();
    await page.goBack();
    await shows(field(page, "a[2]"), 6);

    await link(page, "Split-K").click();
    await link(page, "Docs").click();
    await page.locator(".vp-doc").waitFor();
    await page.goBack();
    await link(page, "Instruction").click();
    await shows(field(page, "a[2]"), 6);
  },
);
