// The built site, from a plain static server under a sub-path, in Chromium.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import axe from "axe-core";
import { chromium } from "playwright-core";

import {
  chromiumPath,
  commandEnvironment,
  noChromium,
  packageFolder,
  root,
  serveFolder,
} from "../support/package.js";

export const siteFolder = join(root, "build/dist/site");
export const site = `${await serveFolder(siteFolder, "/some/path/")}/some/path/`;
export const phone = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

let launched;
after(async () => (await launched)?.close());

/**
 * A test with a page of its own. It also fails on a console error or warning, unless `expected`
 * matches that, and on a request to any origin but the site's and those of `origins`.
 */
export function pageTest(name, work, { origins = [], expected, ...settings } = {}) {
  test(name, { skip: noChromium }, async () => {
    const browser = await (launched ??= chromium.launch({ executablePath: chromiumPath }));
    const context = await browser.newContext({
      viewport: { width: 1280, height: 800 },
      ...settings,
    });
    const allowed = [site, ...origins].map((url) => new URL(url).origin);
    const faults = [];
    context.on("weberror", (error) => faults.push(error.error().stack));
    context.on("console", (message) => {
      if (["error", "warning"].includes(message.type()) && !expected?.test(message.text()))
        faults.push(message.text());
    });
    context.on("request", (request) => {
      const { origin, protocol } = new URL(request.url());
      if (protocol !== "data:" && !allowed.includes(origin))
        faults.push(`a request to ${request.url()}`);
      if (request.method() !== "GET") faults.push(`an upload to ${request.url()}`);
    });
    try {
      await work(await context.newPage());
      assert.deepEqual(faults, []);
    } finally {
      await context.close();
    }
  });
}

export const region = (scope, name) => scope.getByRole("region", { name, exact: true });
export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const field = (scope, name) =>
  scope.getByLabel(name, { exact: true }).filter({ visible: true });

/** Waits until the locator's text, or its value, is or matches `expected`. */
export async function shows(locator, expected) {
  const read = () =>
    locator.evaluate((element) =>
      /INPUT|SELECT|TEXTAREA/.test(element.tagName) ? element.value : element.textContent,
    );
  const fits = (text) =>
    expected instanceof RegExp ? expected.test(text) : text === String(expected);
  const deadline = Date.now() + 30_000;
  let text = await read();
  while (!fits(text) && Date.now() < deadline) {
    await new Promise((resume) => setTimeout(resume, 25));
    text = await read();
  }
  assert.ok(fits(text), `${locator} shows ${JSON.stringify(text)}, not ${expected}`);
}

/** Chooses bytes under any name, as the file dialog would. */
export const choose = (page, label, name, bytes) =>
  field(page, label).setInputFiles({ name, mimeType: "", buffer: Buffer.from(bytes) });

export const zone = (page, name) => page.locator(`[data-operand=${name}]`);
export const scores = (page) => page.locator(".score .number").allTextContents();
export const hashes = (page) => page.locator(".results:not(.stale) .download code");

export async function paste(page, text, row = "a") {
  await page.locator("details.paste").evaluate((details) => (details.open = true));
  await field(page, "A row of numbers").fill(text);
  await button(page, `Use as ${row}`).click();
}

export async function assertAccessible(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() =>
    globalThis.axe.run({ resultTypes: ["violations"] }),
  );
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  assert.deepEqual(
    serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
    [],
  );
  assert.equal(
    await page.evaluate(() => document.documentElement.scrollWidth),
    page.viewportSize().width,
  );
}

/** As a drag from the desktop ends. `files` maps names to bytes. */
export async function drop(target, files) {
  const listed = Object.entries(files).map(([name, bytes]) => [name, [...Buffer.from(bytes)]]);
  await target.evaluate((element, given) => {
    const dataTransfer = new DataTransfer();
    for (const [name, bytes] of given)
      dataTransfer.items.add(new File([Uint8Array.from(bytes)], name));
    element.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
  }, listed);
}

/** The case in each form that the page offers. */
export async function copies(page, names = ["Link", "Command", "Python", "C++", "JavaScript"]) {
  await button(page, "Share or copy").click();
  const forms = {};
  for (const name of names) {
    await page.getByRole("radio", { name }).check();
    forms[name] = await field(page, "The case").inputValue();
  }
  await page.keyboard.press("Escape");
  return forms;
}

function output(cwd, program, ...words) {
  const { status, stdout, stderr } = spawnSync(program, words, {
    cwd,
    env: { ...commandEnvironment, TMPDIR: cwd, PYTHONPATH: join(root, "build/native/python") },
    encoding: "utf8",
  });
  // diff and explain give 1 for an answer of no.
  assert.ok(status === 0 || (status === 1 && program === "bash"), stderr);
  return stdout;
}

/** What each of the copied programs prints, in `folder`. */
export function runCopies(forms, folder) {
  if (mkdirSync(join(folder, "node_modules"), { recursive: true }))
    symlinkSync(packageFolder, join(folder, "node_modules/libmmaemu"));
  writeFileSync(join(folder, "copied.mjs"), forms.JavaScript);
  writeFileSync(join(folder, "copied.cpp"), forms["C++"]);
  const includes = ["core", "native"].map((part) => `-I${join(root, part, "include")}`);
  const libraries = ["native/libmmaemu.a", "core/libmmaemu_core.a"].map((file) =>
    join(root, "build/native", file),
  );
  output(
    folder,
    "c++",
    "-std=c++20",
    ...includes,
    "copied.cpp",
    ...libraries,
    "-lhwy",
    "-lfmt",
    "-lzstd",
    "-pthread",
    "-o",
    "copied",
  );
  return {
    command: output(folder, "bash", "-ec", forms.Command),
    cpp: output(folder, "./copied"),
    javascript: output(folder, process.execPath, "copied.mjs"),
    python: output(folder, "python", "-c", forms.Python),
  };
}

/** The copied GEMM's programs, run in `folder`, give X these bits and agree on how Y differs. */
export async function assertCopiesAgree(page, sha256, folder) {
  const printed = runCopies(await copies(page), folder);
  assert.match(printed.command, new RegExp(sha256));
  const [, count = "0"] = /differ +(\d+) of/.exec(printed.command) ?? [];
  assert.deepEqual(
    [printed.cpp, printed.javascript, printed.python],
    Array(3).fill(`${count} outputs differ\n`),
  );
}
