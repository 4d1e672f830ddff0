// Runs one example as a module, in a worker, and reports what it prints.
import type * as Package from "libmmaemu";
import { format } from "node-inspect-extracted";

import { textConsole } from "./console";
import { linked, SourceError } from "./imports";
import { Pending } from "./pending";
import type { Order, Report } from "./protocol";
import { moduleUrl, startWorker } from "./worker-url";

const mostPrinted = 50_000;
let printed = 0;
let exampleUrl: string | undefined;

function report(message: Report): void {
  postMessage(message);
}

/** The innermost of the example's own. */
function lineIn(stack = ""): number | undefined {
  const [, after] = exampleUrl ? stack.split(`${exampleUrl}:`) : [];
  return after === undefined ? undefined : parseInt(after);
}

/** If the example itself, and not something that it called, has called this script. */
function callerLine(): number | undefined {
  const frames = new Error().stack?.split("\n");
  return lineIn(frames?.find((frame) => frame.includes("://") && !frame.includes(import.meta.url)));
}

const pending = new Pending(callerLine, (isBusy) => {
  report({ isBusy });
});

function fail(error: unknown): void {
  if (error instanceof Error) {
    const line =
      error instanceof SourceError ? error.line : (lineIn(error.stack) ?? pending.lines.get(error));
    report({ error: `${error.name}: ${error.message}`, line });
  } else {
    report({ error: format(error) });
  }
}

function write(text: string): void {
  if (printed > mostPrinted) return;
  report({ printed: text.slice(0, mostPrinted - printed) });
  printed += text.length;
  if (printed > mostPrinted) report({ error: "The example printed too much, and was stopped." });
}

async function run({ code, packageUrl, pageUrl }: Order): Promise<void> {
  const original = (await import(/* @vite-ignore */ packageUrl)) as typeof Package;
  const load: typeof Package.load = (options) =>
    pending.watch(original.load(options).then((instance) => pending.watchCalls(instance)));
  const [Native, nativeFetch, mmaemu] = [Worker, fetch, await load()];
  Object.assign(console, textConsole(write));
  Object.assign(globalThis, pending.timers(), {
    fetch: (given: RequestInfo | URL, options?: RequestInit) =>
      pending.watch(
        nativeFetch(typeof given === "string" ? new URL(given, pageUrl) : given, options),
      ),
    // On another site, the library's own workers need the same way in as this one.
    Worker: function (url: string | URL) {
      return startWorker(url, Native);
    },
    mmaemu,
    [Symbol.for("load")]: load,
  });
  const watchedPackage = moduleUrl(
    `export * from ${JSON.stringify(packageUrl)}; export const load = globalThis[Symbol.for("load")];`,
  );
  exampleUrl = moduleUrl(linked(code, watchedPackage, Object.keys(original)));
  await import(/* @vite-ignore */ exampleUrl);
}

Error.stackTraceLimit = 100;
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  fail(event.reason);
});
addEventListener("error", (event) => {
  event.preventDefault();
  fail(event.error ?? event.message);
});
onmessage = ({ data }: MessageEvent<Order>) => {
  pending.watch(run(data)).catch(fail);
};
