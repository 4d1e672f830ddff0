import { type Remote, wrap } from "comlink";

import { ownTables } from "./own-tables";
import type { Jobs } from "./worker";

/** A worker that starts when it is needed. Ending it stops any job at once, and frees its memory. */
export class Background {
  private running?: { thread: Worker; jobs: Remote<Jobs>; waiting: Set<(error: Error) => void> };

  async run<Result>(
    job: (jobs: Remote<Jobs>) => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result> {
    signal?.throwIfAborted();
    const { jobs, waiting } = (this.running ??= this.start());
    const stop = (): void => {
      this.end();
    };
    let fail: (error: Error) => void = stop;
    const ended = new Promise<never>((_, reject) => waiting.add((fail = reject)));
    signal?.addEventListener("abort", stop);
    try {
      return await Promise.race([ended, jobs.prepare(ownTables).then(() => job(jobs))]);
    } finally {
      signal?.removeEventListener("abort", stop);
      waiting.delete(fail);
    }
  }

  end(reason = "The work was stopped."): void {
    this.running?.thread.terminate();
    for (const fail of this.running?.waiting ?? []) fail(new Error(reason));
    this.running = undefined;
  }

  private start(): NonNullable<Background["running"]> {
    const thread = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
    thread.onerror = (event) => {
      this.end(`A worker failed: ${event.message || "its script could not be loaded"}.`);
    };
    return { thread, jobs: wrap<Jobs>(thread), waiting: new Set() };
  }
}
