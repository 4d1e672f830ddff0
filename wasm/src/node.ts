// The entry for Node.
import { readFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { pathToFileURL } from "node:url";
import { Worker } from "node:worker_threads";

import { loadOn } from "./library.js";
import { download, type Runtime } from "./runtime.js";
import type { LoadOptions, Mmaemu } from "./types.js";

export * from "./errors.js";

const node: Runtime = {
  cores: availableParallelism(),
  locate: (path) =>
    typeof path === "string" && !/^(https?|file):/.test(path) ? pathToFileURL(path) : new URL(path),
  read: (url) => (url.protocol === "file:" ? readFile(url) : download(url)),
  startThread(onReply, onError) {
    // The program's own flags, such as --input-type, could stop a worker from starting.
    const worker = new Worker(new URL("./worker-node.js", import.meta.url), { execArgv: [] });
    worker.on("message", onReply);
    worker.on("error", (error: Error) => {
      onError(error.message);
    });
    worker.on("exit", () => {
      onError("it ended");
    });
    return {
      post(request, transfer) {
        worker.postMessage(request, transfer);
      },
      keepAlive(wanted) {
        if (wanted) worker.ref();
        else worker.unref();
      },
      stop: () => void worker.terminate(),
    };
  },
  later(work, milliseconds) {
    const timer = setTimeout(work, milliseconds).unref();
    return () => {
      clearTimeout(timer);
    };
  },
};

export function load(options?: LoadOptions): Promise<Mmaemu> {
  return loadOn(node, options);
}
