// The playground and the live-example element. Every URL is relative, so any sub-path serves.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { defineConfig, type Plugin } from "vite";

const here = (path: string): string => resolve(import.meta.dirname, path);

/** Vite lists the licences of the page's scripts, but not those of workers, fonts or the module. */
const otherLicences: Plugin = {
  name: "other-licences",
  generateBundle() {
    const files = {
      libmmaemu: "LICENSE",
      notice: "NOTICE",
      wasm: "wasm/THIRD-PARTY.md",
      inter: "node_modules/@fontsource-variable/inter/LICENSE",
      "jetbrains-mono": "node_modules/@fontsource-variable/jetbrains-mono/LICENSE",
      "noble-hashes": "node_modules/@noble/hashes/LICENSE",
      acorn: "node_modules/acorn/LICENSE",
      "acorn-walk": "node_modules/acorn-walk/LICENSE",
      "node-inspect-extracted": "node_modules/node-inspect-extracted/LICENSE",
    };
    for (const [name, path] of Object.entries(files)) {
      this.emitFile({
        type: "asset",
        fileName: `licences/${name}.txt`,
        source: readFileSync(here(`../${path}`)),
      });
    }
  },
};

export default defineConfig({
  root: here("."),
  base: "./",
  appType: "mpa",
  resolve: { alias: { libmmaemu: here("../build/wasm/package/dist/index.js") } },
  plugins: [otherLicences],
  worker: { format: "es" },
  build: {
    outDir: here("../build/dist/site"),
    emptyOutDir: true,
    assetsInlineLimit: 0,
    // For older ones, light-dark() would become variables that no other site defines.
    cssTarget: ["chrome123", "firefox120", "safari17.5"],
    modulePreload: { polyfill: false },
    license: { fileName: "licences/scripts.txt" },
    rolldownOptions: {
      input: {
        index: here("index.html"),
        embed: here("example/element.ts"),
        libmmaemu: here("example/package.ts"),
      },
      preserveEntrySignatures: "exports-only",
      // Other sites name embed.js, which names libmmaemu.js.
      output: {
        entryFileNames: ({ name }) => (name === "index" ? "assets/[name]-[hash].js" : "[name].js"),
      },
    },
  },
});
