// Runs one example as a module, in a worker, and reports what it prints.
import type * as Package from "libmmaemu";
import { format } from "node-inspect-extracted";

import type { Order, Report } from "./protocol";
import { moduleUrl, startWorker } from "./worker-url";

const mostPrinted = 50_000;
let printed = 0;

function report(message: Report): void {
  postMessage(message);
}

function fail(error: unknown): void {
  report({ error: error instanceof Error ? `${error.name}: ${error.message}` : format(error) });
}

function print(...items: unknown[]): void {
  if (printed > mostPrinted) return;
  const line = `${format(...items)}\n`;
  report({ printed: line.slice(0, mostPrinted - printed) });
  printed += line.length;
  if (printed > mostPrinted) report({ error: "The example printed too much, and was stopped." });
}

async function run({ code, packageUrl }: Order): Promise<void> {
  const { load } = (await import(/* @vite-ignore */ packageUrl)) as typeof Package;
  Object.assign(console, { log: print, info: print, warn: print, error: print });
  // On another site, the library's own workers need the same way in as this one.
  const Native = Worker;
  Object.assign(globalThis, {
    Worker: function (url: string | URL) {
      return startWorker(url, Native);
    },
    mmaemu: await load(),
  });
  // A worker has no import map.
  const source = code.replace(
    /(\bfrom\s*|\bimport\s*\(\s*)(["'])libmmaemu\2/g,
    (_, before: string) => before + JSON.stringify(packageUrl),
  );
  await import(/* @vite-ignore */ moduleUrl(source));
  report({ finished: true });
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  fail(event.reason);
});
onmessage = ({ data }: MessageEvent<Order>) => {
  run(data).catch(fail);
};
