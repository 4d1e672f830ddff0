import { type Remote, wrap } from "comlink";

import { messageOf } from "../parts/text";
import { type OwnTable, ownTables } from "./tables";
import type { Jobs } from "./worker";

interface Running {
  thread: Worker;
  tables: OwnTable[];
  jobs: Remote<Jobs>;
  ready: Promise<void>;
  waiting: Set<(error: Error) => void>;
}

/** A worker that starts when it is needed. Ending it stops any job at once, and frees its memory. */
export class Background {
  private running?: Running;

  async run<Result>(
    job: (jobs: Remote<Jobs>) => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result> {
    signal?.throwIfAborted();
    if (this.running?.tables !== ownTables) this.end();
    const { jobs, ready, waiting } = (this.running ??= this.start());
    const stop = (): void => {
      this.end();
    };
    let fail: (error: Error) => void = stop;
    const ended = new Promise<never>((_, reject) => waiting.add((fail = reject)));
    signal?.addEventListener("abort", stop);
    try {
      return await Promise.race([ended, ready.then(() => job(jobs))]);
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

  private start(): Running {
    const thread = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
    thread.onerror = (event) => {
      this.end(`A worker failed: ${event.message || "its script could not be loaded"}.`);
    };
    const jobs = wrap<Jobs>(thread);
    // After a failed download, the next job gets a new worker.
    const ready = jobs.start(ownTables.map(({ file }) => file)).catch((error: unknown) => {
      this.end(messageOf(error));
    });
    return { thread, tables: ownTables, jobs, ready, waiting: new Set() };
  }
}
