// The entry for browsers and bundlers.
import { loadOn } from "./library.js";
import { download, type Reply, type Runtime } from "./runtime.js";
import type { LoadOptions, Mmaemu } from "./types.js";

export * from "./errors.js";
export type * from "./types.js";

/** Starts an instance of the library. One serves a whole program. */
export function load(options?: LoadOptions): Promise<Mmaemu> {
  const browser: Runtime = {
    cores: navigator.hardwareConcurrency || 1,
    locate: (path) => new URL(path, location.href),
    read: download,
    startThread(onReply, onError) {
      const worker = new Worker(new URL("./worker-web.js", import.meta.url), { type: "module" });
      worker.onmessage = (event: MessageEvent<Reply>) => {
        onReply(event.data);
      };
      worker.onerror = (event) => {
        event.preventDefault();
        onError(event.message || "its script could not be loaded");
      };
      return {
        post(request, transfer) {
          worker.postMessage(request, transfer);
        },
        keepAlive: () => undefined,
        stop() {
          worker.terminate();
        },
      };
    },
    later(work, milliseconds) {
      const timer = setTimeout(work, milliseconds);
      return () => {
        clearTimeout(timer);
      };
    },
  };
  return loadOn(browser, options);
}
