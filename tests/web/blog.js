// A bare page on another origin, with the manual's snippet for the live-example element.
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { button, field, shows, siteFolder } from "./site.js";
import { root, serve, serveFolder } from "../support/package.js";

export const host = await serveFolder(siteFolder, "/lib/", { "access-control-allow-origin": "*" });
const snippet = /```html\n(.*?)```/s
  .exec(readFileSync(join(root, "docs/playground.md"), "utf8"))[1]
  .replace(/src=".*embed\.js"/, `src="${host}/lib/embed.js"`);
// The least that docs/playground.md says is needed.
const policy = `default-src 'self'; script-src blob: ${host} 'wasm-unsafe-eval'; connect-src ${host}`;
const heads = {
  "/themed": '<meta name="color-scheme" content="light dark">',
  "/styled": '<link rel="stylesheet" href="reset.css">',
};
const reset =
  "* { margin: 0; border: 0; background: none } body { text-transform: uppercase; text-indent: 3em }";

export const blog = await serve(({ url }, response) => {
  if (url === "/reset.css")
    return response.writeHead(200, { "content-type": "text/css" }).end(reset);
  response
    .writeHead(200, { "content-type": "text/html", "content-security-policy": policy })
    .end(`<!doctype html><html lang="en"><title>A blog</title>${heads[url] ?? ""}${snippet}`);
});

export const statusOf = (example) => example.locator(".bar [role=status]");

/** What it has printed by the time that it says it has ended. */
export async function run(example, code) {
  if (code) await field(example, "Example code").fill(code);
  await button(example, "Run").click();
  await shows(statusOf(example), /^(Done|It failed)/);
  return example.locator("output").textContent();
}
