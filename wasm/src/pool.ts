// Plain workers, each with a module of its own, so that no page needs cross-origin isolation.
import { toError, toFailure } from "./failure.js";
import { abortable, type Reply, type Request, type Runtime, type Thread } from "./runtime.js";

/** A module's memory never shrinks, so workers end when they have had no work for this long. */
const idleMilliseconds = 10_000;

/** A worker did not start, or died. */
export class WorkerFailure extends Error {}

export class PoolWorker {
  private readonly thread: Thread;
  private due?: { resolve: (bytes: Uint8Array) => void; reject: (error: Error) => void };
  private failure?: WorkerFailure;
  readonly started: Promise<unknown>;

  constructor(runtime: Runtime, code: WebAssembly.Module) {
    const onReply = (reply: Reply): void => {
      if ("error" in reply) this.due?.reject(toError(reply.error));
      else this.due?.resolve(reply.bytes);
    };
    this.thread = runtime.startThread(onReply, (reason) => {
      this.fail(reason);
    });
    this.started = this.ask({ code }).catch((error: unknown) => {
      this.fail(toFailure(error).message);
    });
  }

  ask(request: Request, transfer: ArrayBuffer[] = []): Promise<Uint8Array> {
    return new Promise((resolve, reject) => {
      this.due = { resolve, reject };
      this.tell(request, transfer);
    });
  }

  tell(request: Request, transfer: ArrayBuffer[] = []): void {
    if (this.failure) throw this.failure;
    try {
      this.thread.post(request, transfer);
    } catch (error) {
      throw new WorkerFailure(toFailure(error).message);
    }
  }

  keepAlive(wanted: boolean): void {
    this.thread.keepAlive(wanted);
  }

  stop(): void {
    this.fail("it was stopped");
    this.thread.stop();
  }

  private fail(reason: string): void {
    this.failure ??= new WorkerFailure(reason);
    this.due?.reject(this.failure);
  }
}

export class Pool {
  private workers: PoolWorker[] = [];
  private lastJob: Promise<unknown> = Promise.resolve();
  private cancelRetirement?: () => void;

  constructor(
    private readonly runtime: Runtime,
    private readonly code: WebAssembly.Module,
  ) {}

  /** Runs `work` on `count` workers, after earlier jobs. If one fails, all are stopped at once. */
  run(
    count: number,
    work: (worker: PoolWorker) => Promise<void>,
    signal?: AbortSignal,
  ): Promise<void> {
    const job = this.lastJob.then(async () => {
      signal?.throwIfAborted();
      this.cancelRetirement?.();
      try {
        const tasks = this.hire(count).map(async (worker) => {
          worker.keepAlive(true);
          await worker.started;
          await work(worker);
          worker.keepAlive(false);
        });
        await abortable(Promise.all(tasks), signal);
      } catch (error) {
        this.retire();
        throw error;
      }
      this.cancelRetirement = this.runtime.later(() => {
        this.retire();
      }, idleMilliseconds);
    });
    this.lastJob = job.catch(() => undefined);
    return abortable(job, signal);
  }

  private hire(count: number): PoolWorker[] {
    try {
      while (this.workers.length < count) {
        this.workers.push(new PoolWorker(this.runtime, this.code));
      }
    } catch (error) {
      throw new WorkerFailure(toFailure(error).message);
    }
    return this.workers.slice(0, count);
  }

  private retire(): void {
    for (const worker of this.workers.splice(0)) worker.stop();
  }
}
