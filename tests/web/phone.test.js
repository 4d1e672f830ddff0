// The instruction view on a small touch screen.
import assert from "node:assert/strict";

import { button, field, pageTest, phone, region, scores, shows, site } from "./site.js";

const phoneTest = (name, work) => pageTest(name, work, phone);
const frames = (page) =>
  page.evaluate(
    () => new Promise((end) => requestAnimationFrame(() => requestAnimationFrame(end))),
  );

/** Whether its top and its bottom are on the screen, with nothing over them. */
const isInSight = (locator) =>
  locator.evaluate((element) => {
    const { left, top, bottom } = element.getBoundingClientRect();
    return [top + 2, bottom - 2].every((y) =>
      element.contains(document.elementFromPoint(left + 8, y)),
    );
  });

phoneTest("a change of format shows its note and every digit of its results", async (page) => {
  await page.goto(site);
  await field(page, "Inputs").evaluate((select) => select.scrollIntoView({ block: "center" }));
  await field(page, "Inputs").selectOption("e5m2");
  const readout = region(page, "Formats").locator(".readout");
  await shows(readout, /Rounding to e5m2/);
  await frames(page);
  assert.ok(await isInSight(readout));

  const close = "inputs=fp16&a=1400&b=1400&repeat=16&c=41b4c155&show=volta.hopper.ampere";
  await page.goto(`${site}#v=1&view=instruction&${close}`);
  await shows(readout, /22\.5944/);
  const shown = await scores(page);
  assert.notEqual(shown[1], shown[2]);
  assert.equal(Number(shown[1]).toPrecision(6), Number(shown[2]).toPrecision(6));
  for (const each of await page.locator(".readout").all())
    assert.deepEqual(await each.locator("dd").allTextContents(), shown);
});

phoneTest("a slider stays under the finger", async (page) => {
  for (const [fragment, label, values] of [
    ["", "Products in a block", ["20", "3", "1", "7", "200"]],
    ["#v=1&view=instruction&a=38&b=38&repeat=32768", "Block", ["9", "10", "100", "1000", "2048"]],
  ]) {
    await page.goto(site + fragment);
    const slider = field(page, label);
    // At the screen's lower edge, the browser holds a diagram still and not the slider.
    await slider.evaluate((input) => input.scrollIntoView({ block: "end" }));
    await frames(page);
    const start = await slider.boundingBox();
    for (const value of values) {
      await slider.evaluate((input, given) => {
        input.value = given;
        input.dispatchEvent(new Event("input", { bubbles: true }));
      }, value);
      await frames(page);
      const box = await slider.boundingBox();
      for (const key in box)
        assert.ok(Math.abs(box[key] - start[key]) < 2, `${label}: ${key} moved`);
    }
  }
});

phoneTest("nothing covers the cell that has the focus, and its bits are in sight", async (page) => {
  await page.goto(
    `${site}#v=1&view=instruction&inputs=tf32&a=${"0.".repeat(31)}0&b=${"0.".repeat(31)}0`,
  );
  await field(page, "b[31]").tap();
  for (let step = 0; step < 63; step++) {
    await page.keyboard.press("Shift+Tab");
    assert.ok(await isInSight(page.locator(".pair input:focus")), `after ${step} steps`);
  }
  await page.locator(".editor").evaluate((editor) => editor.scrollIntoView());
  await field(page, "b[31]").tap();
  assert.ok(await isInSight(page.locator(".bit-editor")));
});

phoneTest("every value can be reached, whatever the size of the blocks", async (page) => {
  const row = `${"38.".repeat(99)}38`;
  await page.goto(
    `${site}#v=1&view=instruction&a=${row}&b=${row}&show=rubin_k64.rubin_k64.rubin_k64`,
  );
  for (const k of [32, 64, 99]) {
    await button(page, "Next page").tap({ timeout: 5000 });
    await field(page, `a[${k}]`).fill("2");
  }
  await shows(region(page, "Exact sum").locator(".number"), 103);
  await button(page, "Previous page").tap();
  await button(page, "Previous page").tap();
  await shows(field(page, "a[63]"), 1);
});
