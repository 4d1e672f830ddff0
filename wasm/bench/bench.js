// Times whole scaledMm() calls under Node. Each round also runs the native benchmark, for its SGEMM
// of the same shape, and the best runs are compared.
// Usage: node bench.js PACKAGE_FOLDER NATIVE_BENCHMARK [ROUNDS]
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { gzipSync } from "node:zlib";

const [folder, nativeBenchmark, rounds = "5"] = process.argv.slice(2);
const { load } = await import(resolve(folder, "dist/node.js"));
const mmaemu = await load();

const [m, n, k] = [512, 1024, 1920];
const cases = [
  { name: "hopper", preset: "hopper", fast: true },
  { name: "hopper slow", preset: "hopper" },
  { name: "ada", preset: "ada", fast: true },
  { name: "hopper, bf16 output", preset: "hopper", fast: true, outDtype: "bf16" },
  { name: "hopper, M = 1", rows: 1, preset: "hopper", fast: true },
  { name: "2 workers, M = 2048", rows: 4 * m, preset: "hopper", fast: true, threads: 2 },
  { name: "cdna3 FP8", preset: "cdna3", format: "e4m3fnuz" },
  { name: "cdna3 bf16", preset: "cdna3", format: "bf16" },
  { name: "rdna4 FP8", preset: "rdna4" },
  { name: "rdna4 bf16", preset: "rdna4", format: "bf16" },
];

const best = new Map();
let sgemm = 0;
for (let round = 0; round < Number(rounds); round++) {
  for (const { name, rows = m, format = "e4m3", ...options } of cases) {
    const a = mmaemu.random([rows, k], { format });
    const b = mmaemu.random([n, k], { format, stream: 1 });
    const start = performance.now();
    await mmaemu.scaledMm(a, b, { transposeB: true, threads: 1, ...options });
    best.set(
      name,
      Math.max(best.get(name) ?? 0, (rows * n * k) / (performance.now() - start) / 1e6),
    );
  }
  const report = execFileSync(nativeBenchmark, ["2", "small"], { encoding: "utf8", stdio: "pipe" });
  sgemm = Math.max(sgemm, Number(/^small +512 x 1024 x 1920 +\S+ +(\S+)/m.exec(report)[1]));
}

console.log(
  `Node ${process.versions.node} at ${m} x ${n} x ${k}; GMAC/s, best of ${rounds} rounds`,
);
for (const [name, rate] of best) {
  const share = `${(rate / sgemm).toFixed(3)} of one-thread SGEMM's ${sgemm}`;
  console.log(`${name.padEnd(22)}${rate.toFixed(2).padStart(6)}   ${share}`);
}
const wasm = readFileSync(resolve(folder, "dist/mmaemu.wasm"));
console.log(`mmaemu.wasm: ${wasm.length} bytes, ${gzipSync(wasm).length} gzipped`);
