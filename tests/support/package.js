import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, extname, join, resolve } from "node:path";
import { after } from "node:test";

import { chromiumPath, noChromium } from "./chromium.js";

export { chromiumPath, noChromium };
export const root = resolve(import.meta.dirname, "../..");
export const packageFolder = join(root, "build/wasm/package");
export const library = await import(join(packageFolder, "dist/node.js"));

export const bytesOf = ({ data }) => Buffer.from(data.buffer, data.byteOffset, data.byteLength);

export function assertSameBits(actual, expected) {
  assert.deepEqual(actual.shape, expected.shape);
  assert.ok(bytesOf(actual).equals(bytesOf(expected)), "the bits differ");
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "mmaemu-"));
  after(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** A new one, with the files that the shared list of requests names. */
export function filesFolder() {
  const folder = scratchFolder();
  execFileSync("python", [join(root, "tests/python/request_files.py")], { cwd: folder });
  return folder;
}

const program = join(root, "build/native/bin/mmaemu");
const variables = Object.entries(process.env).filter(([name]) => !name.startsWith("MMAEMU_"));
/** With the native command on PATH, and none of its variables or of the machine's GPUs. */
export const commandEnvironment = {
  ...Object.fromEntries(variables),
  MMAEMU_DISABLE_CUDA: "1",
  PATH: `${dirname(program)}:${process.env.PATH}`,
};

/** The native command's JSON. */
export function command(words, cwd, moreVariables) {
  const env = { ...commandEnvironment, ...moreVariables };
  return JSON.parse(spawnSync(program, [...words, "--json"], { cwd, env }).stdout);
}

/** Serves on the loopback until the file's tests end, and returns the origin. */
export async function serve(handler) {
  const server = createServer(handler).unref();
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** A plain static server: no special header, and no type for .wasm. */
export function serveFolder(folder, prefix = "/", headers = {}) {
  const types = {
    ".js": "text/javascript",
    ".html": "text/html",
    ".css": "text/css",
    ".svg": "image/svg+xml",
  };
  return serve((request, response) => {
    const path = new URL(request.url, "http://host").pathname.replace(/\/$/, "/index.html");
    try {
      assert.ok(path === "/blank.html" || path.startsWith(prefix));
      const body =
        path === "/blank.html" ? "" : readFileSync(join(folder, path.slice(prefix.length)));
      const type = types[extname(path)] ?? "application/octet-stream";
      response.writeHead(200, { "content-type": type, ...headers }).end(body);
    } catch {
      response.writeHead(404).end();
    }
  });
}

/** Runs `work` on a new page, and fails if the page has an uncaught error. */
export async function inChromium(url, work) {
  const { chromium } = await import("playwright-core");
  const browser = await chromium.launch({ executablePath: chromiumPath });
  try {
    const page = await browser.newPage();
    const errors = [];
    page.on("pageerror", (error) => errors.push(error.message));
    await page.goto(url);
    const result = await work(page);
    assert.deepEqual(errors, []);
    return result;
  } finally {
    await browser.close();
  }
}

/** Numbers from 0 up to 1, and items of a list, that depend only on the seed. */
export function seeded(seed) {
  let draws = 0;
  const next = () =>
    createHash("sha256").update(`${seed} ${draws++}`).digest().readUInt32LE() / 2 ** 32;
  return { next, pick: (items) => items[Math.floor(next() * items.length)] };
}
