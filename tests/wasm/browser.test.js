// The package as it is, from a plain static server.
import assert from "node:assert/strict";
import { test } from "node:test";

import { command, inChromium, noChromium, packageFolder, serveFolder } from "../support/package.js";

async function multiplyInPage(url) {
  const { load } = await import(url);
  const mmaemu = await load();
  const [a, b] = [mmaemu.random([512, 1920]), mmaemu.random([1024, 1920], { stream: 1 })];
  const options = { transposeB: true, threads: 2 };
  const controller = new AbortController();
  const stopping = { ...options, signal: controller.signal, onProgress: () => controller.abort() };
  const stopped = await mmaemu.scaledMm(a, b, stopping).catch((error) => error.name);
  const { data, plan, threads } = await mmaemu.scaledMm(a, b, options);
  const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", data));
  return {
    sha256: Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join(""),
    facts: [stopped, plan.split.source, plan.backend, crossOriginIsolated],
    threads,
    warnings: plan.warnings.map(({ name }) => name),
  };
}

const expected = {
  sha256: command(["gemm"]).sha256,
  facts: ["AbortError", "table", "cpu:simd128", false],
};

test("Chromium gives the native bits on workers, with no eval", { skip: noChromium }, async () => {
  const policy = { "content-security-policy": "default-src 'self' 'wasm-unsafe-eval'" };
  const origin = await serveFolder(packageFolder, "/some/path/", policy);
  const result = await inChromium(`${origin}/blank.html`, (page) =>
    page.evaluate(multiplyInPage, "/some/path/dist/index.js"),
  );
  assert.deepEqual(result, { ...expected, threads: 2, warnings: [] });
});

test(
  "from another origin, where a worker cannot start, it warns",
  { skip: noChromium },
  async () => {
    const host = await serveFolder(packageFolder, "/", { "access-control-allow-origin": "*" });
    const result = await inChromium(`${await serveFolder(packageFolder)}/blank.html`, (page) =>
      page.evaluate(multiplyInPage, `${host}/dist/index.js`),
    );
    assert.deepEqual(result, { ...expected, threads: 1, warnings: ["BackendFallbackWarning"] });
  },
);
