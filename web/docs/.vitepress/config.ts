// The manual: docs/*.md, two READMEs and the changelog, as one flat folder beside the playground.
import { readdirSync } from "node:fs";
import { posix, resolve } from "node:path";
import { defineConfig, type MarkdownRenderer } from "vitepress";

const root = resolve(import.meta.dirname, "../../..");
const docs = readdirSync(resolve(root, "docs")).filter((name) => name.endsWith(".md"));
/** From a file of the repository to its place in the manual. */
const places = new Map([
  ["README.md", "index.md"],
  ["CHANGELOG.md", "changelog.md"],
  ["tables/README.md", "shipped-tables.md"],
  ...docs.map((name): [string, string] => [`docs/${name}`, name]),
]);
const sources = new Map([...places].map(([source, place]) => [place, source]));

/** The pages link to each other's files, so that they also read as plain Markdown. */
function followMovedFiles(markdown: MarkdownRenderer): void {
  markdown.core.ruler.push("follow-moved-files", ({ tokens, env }) => {
    const { relativePath } = env as { relativePath: string };
    const folder = posix.dirname(sources.get(relativePath) ?? relativePath);
    for (const link of tokens.flatMap(({ children }) => children ?? [])) {
      const [path = "", anchor] = link.attrGet("href")?.split("#") ?? [];
      const file = posix.join(folder, path);
      const place = places.get(file);
      if (path && place) link.attrSet("href", `./${place}${anchor ? `#${anchor}` : ""}`);
      if (file === "LICENSE") {
        link.attrSet("href", "../licences/libmmaemu.txt");
        link.attrSet("target", "_self");
      }
    }
  });
}

/** Every block of JavaScript becomes a live example. Without scripts, it shows as plain code. */
function makeExamplesLive(markdown: MarkdownRenderer): void {
  const { fence } = markdown.renderer.rules;
  markdown.renderer.rules.fence = (tokens, index, ...rest) => {
    const token = tokens[index];
    if (token?.info.trim() !== "js") return fence?.(tokens, index, ...rest) ?? "";
    return `<mmaemu-example v-pre><pre>${markdown.utils.escapeHtml(token.content)}</pre></mmaemu-example>`;
  };
}

const pages = (titles: Record<string, string>): { text: string; link: string }[] =>
  Object.entries(titles).map(([name, text]) => ({ text, link: `/${name}` }));

export default defineConfig({
  title: "libmmaemu",
  description: "The matrix products of NVIDIA's and AMD's GPUs, bit for bit, on any machine",
  lang: "en",
  base: "./",
  srcDir: root,
  srcExclude: ["{build,core,native,tests,wasm,web,.*}/**"],
  rewrites: (file) => places.get(file) ?? file,
  outDir: resolve(root, "build/dist/site/docs"),
  cacheDir: resolve(root, "build/web/cache"),
  ignoreDeadLinks: [/\/licences\//],
  head: [
    ["link", { rel: "icon", href: "../logo.svg" }],
    ["script", { type: "module", src: "../embed.js" }],
  ],
  markdown: {
    theme: { light: "github-light-high-contrast", dark: "github-dark-high-contrast" },
    config(markdown) {
      followMovedFiles(markdown);
      makeExamplesLive(markdown);
    },
  },
  vue: { template: { compilerOptions: { isCustomElement: (tag) => tag === "mmaemu-example" } } },
  vite: { logLevel: "warn", build: { license: { fileName: "licences.txt" } } },
  themeConfig: {
    search: { provider: "local" },
    nav: [{ text: "Playground", link: "../", target: "_self", noIcon: true }],
    sidebar: [
      {
        text: "Start",
        items: pages({ "": "Overview", tour: "A tour", playground: "The playground" }),
      },
      {
        text: "Use",
        items: pages({
          "command-line": "Command line",
          python: "Python and PyTorch",
          models: "Whole models",
          recipes: "Recipes",
          checkpoints: "Checkpoints",
          attention: "Attention",
          identify: "Identify",
          amd: "AMD's GPUs",
          javascript: "JavaScript",
          library: "C++ library",
          files: "Files",
          gpu: "GPUs",
        }),
      },
      {
        text: "Look up",
        items: pages({
          numerics: "Numerics",
          profiles: "Profiles",
          tables: "Split-K tables",
          "shipped-tables": "The shipped tables",
          performance: "Performance",
          development: "Development",
          changelog: "Changelog",
        }),
      },
    ],
    outline: [2, 3],
  },
});
