// Runs a product that the module has planned, in bands of rows: on workers, or on this thread.
import {
  type Argument,
  type Arguments,
  type ArrayName,
  bytesOf,
  newArray,
  typeName,
} from "./arrays.js";
import type { Engine } from "./engine.js";
import { InvalidArgumentError } from "./errors.js";
import type { Operation } from "./mmaemu.js";
import { type Pool, WorkerFailure } from "./pool.js";
import type { BandSetup } from "./runtime.js";
import type { Elements, RunOptions, Warning } from "./types.js";

/** As bindings/bands.cpp writes it. */
export interface Job {
  M: number;
  N: number;
  K: number;
  shape: number[];
  array: ArrayName;
  cost: number;
  options: object;
}

const maxThreads = 1024;
/** The tuned kernel's products in some 40 ms: one band, and about what starting a worker costs. */
const bandWork = 2 ** 28;
/** Each band packs B again, which takes as long as a few rows of the tuned kernel. */
const leastRows = 64;

export function checkRunOptions({ threads, signal, onProgress }: RunOptions): void {
  if (
    threads !== undefined &&
    !(Number.isInteger(threads) && threads >= 1 && threads <= maxThreads)
  ) {
    throw new InvalidArgumentError(`threads must be an integer from 1 to ${String(maxThreads)}`);
  }
  if (
    signal !== undefined &&
    typeof (signal as AbortSignal | null)?.throwIfAborted !== "function"
  ) {
    throw new InvalidArgumentError(`signal must be an AbortSignal; it is ${typeName(signal)}`);
  }
  if (onProgress !== undefined && typeof onProgress !== "function") {
    throw new InvalidArgumentError(`onProgress must be a function; it is ${typeName(onProgress)}`);
  }
  signal?.throwIfAborted();
}

function allocateOutput(job: Job): Elements {
  try {
    return newArray(job.array, job.M * job.N);
  } catch (cause) {
    throw new InvalidArgumentError("the output does not fit in memory", { cause });
  }
}

export class BandRun {
  readonly output: Elements;
  readonly warnings: Warning[] = [];
  threads: number;
  private readonly setup: BandSetup;
  private readonly rows: number;
  private readonly bands: number;
  private readonly widths = new Map<string, number>();
  private nextBand = 0;
  private readonly finished = new Set<number>();

  constructor(
    operation: Operation,
    private readonly job: Job,
    /** A, and whatever else has a row for each of A's. */
    private readonly byRow: Arguments,
    shared: Arguments,
    private readonly options: RunOptions & { threads: number },
  ) {
    this.output = allocateOutput(job);
    this.setup = { operation, options: job.options, shared };
    for (const [name, { shape }] of Object.entries(byRow))
      this.widths.set(name, (shape as number[]).at(-1) ?? 1);
    const rowWork = job.N * Math.max(job.K, 1) * job.cost;
    const mostRows = Math.max(bandWork / rowWork, leastRows / job.cost, 1);
    this.threads = Math.max(
      1,
      Math.min(options.threads, job.M, Math.floor((job.M * rowWork) / bandWork)),
    );
    const rounds = Math.ceil(job.M / mostRows / this.threads);
    this.rows = Math.ceil(job.M / (rounds * this.threads));
    this.bands = this.output.length === 0 ? 0 : Math.ceil(job.M / this.rows);
  }

  async run(engine: Engine, pool: Pool): Promise<void> {
    const { M, N, K, cost } = this.job;
    if (this.options.threads > 1 && M * N * K * cost >= bandWork) {
      try {
        await this.runOnWorkers(pool);
        return;
      } catch (error) {
        if (!(error instanceof WorkerFailure)) throw error;
        this.warnings.push({
          name: "BackendFallbackWarning",
          message: `a worker failed (${error.message}), so the calling thread ran the product`,
        });
      }
    }
    await this.runHere(engine);
  }

  private runOnWorkers(pool: Pool): Promise<void> {
    // Posting a view would copy its whole buffer, which may be that of a checkpoint.
    const shared = mapArguments(this.setup.shared, (each) =>
      each.data.byteLength === each.data.buffer.byteLength ? each : copyOf(each),
    );
    const setup = { ...this.setup, shared };
    return pool.run(
      this.threads,
      async (worker) => {
        worker.tell({ setup });
        while (this.nextBand < this.bands) {
          const band = this.nextBand++;
          const rows = mapArguments(this.rowsOf(band), copyOf);
          const buffers = Object.values(rows).map(({ data }) => data.buffer as ArrayBuffer);
          this.finish(band, await worker.ask({ rows }, buffers));
        }
        worker.tell({ setup: null });
      },
      this.options.signal,
    );
  }

  private async runHere(engine: Engine): Promise<void> {
    const { signal, onProgress } = this.options;
    const { operation, options, shared } = this.setup;
    this.threads = 1;
    for (let band = 0; band < this.bands; band++) {
      if (this.finished.has(band)) continue;
      // Lets an abort arrive, and a page draw.
      if (band > 0 && (signal ?? onProgress)) await new Promise((resume) => setTimeout(resume));
      signal?.throwIfAborted();
      this.finish(
        band,
        engine.call(operation, options, { ...this.rowsOf(band), ...shared }) as Uint8Array,
      );
    }
    if (this.bands === 0) onProgress?.(1);
  }

  private rowsOf(band: number): Arguments {
    const { M } = this.job;
    const first = band * this.rows;
    const rows = Math.min(this.rows, M - first);
    return mapArguments(this.byRow, ({ data, format }, name) => {
      const width = this.widths.get(name) ?? 0;
      if (data.length !== M * width)
        throw new InvalidArgumentError(`${name} was changed during the call`);
      return {
        data: data.subarray(first * width, (first + rows) * width),
        shape: [rows, width],
        format,
      };
    });
  }

  private finish(band: number, bytes: Uint8Array): void {
    bytesOf(this.output).set(bytes, band * this.rows * this.job.N * this.output.BYTES_PER_ELEMENT);
    this.finished.add(band);
    this.options.signal?.throwIfAborted();
    this.options.onProgress?.(this.finished.size / this.bands);
  }
}

function mapArguments(
  all: Arguments,
  change: (each: Argument, name: string) => Argument,
): Arguments {
  return Object.fromEntries(Object.entries(all).map(([name, each]) => [name, change(each, name)]));
}

/** The slice() of Node's Buffer makes no copy. */
function copyOf(argument: Argument): Argument {
  return { ...argument, data: Uint8Array.prototype.slice.call(argument.data) };
}
