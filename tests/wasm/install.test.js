// The tarball, installed outside the checkout: the manual's examples, its types, and a Vite app.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import {
  command,
  inChromium,
  noChromium,
  root,
  scratchFolder,
  serveFolder,
} from "../support/package.js";

const folder = scratchFolder();
const run = (program, ...words) => execFileSync(program, words, { cwd: folder, encoding: "utf8" });
const write = (name, text) => writeFileSync(join(folder, name), text);

const [tarball] = readdirSync(join(root, "build/dist")).filter((name) => name.endsWith(".tgz"));
write("package.json", '{ "type": "module" }');
run("npm", "install", "--no-audit", "--no-fund", join(root, "build/dist", tarball));

for (const page of ["README.md", "wasm/README.md", "docs/javascript.md", "docs/tour.md"]) {
  test(`the examples of ${page} are well typed, and print what they show`, () => {
    const blocks = [...readFileSync(join(root, page), "utf8").matchAll(/```js\n(.*?)```/gs)];
    const program = blocks.map(([, code]) => code).join("");
    const shown = [...program.matchAll(/^ *console\.log\(.*; \/\/ (.*\n)/gm)].map(
      ([, line]) => line,
    );
    assert.ok(shown.length > 0);
    write("example.js", program);
    assert.equal(run(process.execPath, "example.js"), shown.join(""));

    write(
      "example.ts",
      `${program}\n// @ts-expect-error\nawait mmaemu.scaledMm([1], [1], { fast: 1 });`,
    );
    const settings = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022"];
    run(join(root, "node_modules/.bin/tsc"), ...settings, "example.ts");
  });
}

const skip = noChromium || (!process.env.MMAEMU_TEST_FULL && "runs under ./dev test --full");

test("a new Vite app gives the native bits, served and built", { skip }, async () => {
  run("npm", "install", "--no-audit", "--no-fund", "vite@8");
  write("index.html", '<!doctype html><script type="module" src="/main.js"></script>');
  write(
    "main.js",
    `import { load } from "libmmaemu";
     const mmaemu = await load();
     const [a, b] = [mmaemu.random([512, 1920]), mmaemu.random([1024, 1920], { stream: 1 })];
     const { data, plan, threads } = await mmaemu.scaledMm(a, b, { transposeB: true, threads: 2 });
     const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", data));
     const hex = Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("");
     document.title = [hex, plan.split.source, threads].join(" ");`,
  );
  const titleAt = (url) =>
    inChromium(url, async (page) => {
      await page.waitForFunction(() => document.title !== "");
      return page.title();
    });
  const expected = `${command(["gemm"]).sha256} table 2`;

  const vite = await import(join(folder, "node_modules/vite/dist/node/index.js"));
  const server = await vite.createServer({
    root: folder,
    logLevel: "warn",
    server: { host: "127.0.0.1", port: 0 },
  });
  try {
    assert.equal(await titleAt((await server.listen()).resolvedUrls.local[0]), expected);
  } finally {
    await server.close();
  }
  await vite.build({ root: folder, base: "/app/", logLevel: "warn" });
  assert.equal(
    await titleAt(`${await serveFolder(join(folder, "dist"), "/app/")}/app/index.html`),
    expected,
  );
});
