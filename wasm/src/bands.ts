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

/** One product, which gives some rows of the output. A batch has several. */
interface Piece {
  firstRow: number;
  rows: number;
  options: object;
  /** What has a row for each of A's. It has A only if that is not the caller's own array. */
  byRow?: Arguments;
  shared?: Arguments;
}

interface Band {
  setup: BandSetup;
  byRow: Arguments;
  piece: Piece;
  /** Among the piece's rows. */
  first: number;
  rows: number;
}

/** As bindings/bands.cpp writes it. */
export interface Job {
  M: number;
  N: number;
  K: number;
  shape: number[];
  array: ArrayName;
  cost: number;
  pieces: Piece[];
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
  private readonly bands: Band[] = [];
  private nextBand = 0;
  private readonly finished = new Set<Band>();

  constructor(
    operation: Operation,
    private readonly job: Job,
    /** The caller's arrays, which serve a piece that has none of its own under their names. */
    callers: Record<"byRow" | "shared", Arguments>,
    private readonly options: RunOptions & { threads: number },
  ) {
    this.output = allocateOutput(job);
    const rowWork = job.N * Math.max(job.K, 1) * job.cost;
    const mostRows = Math.max(bandWork / rowWork, leastRows / job.cost, 1);
    this.threads = Math.max(
      1,
      Math.min(options.threads, job.M, Math.floor((job.M * rowWork) / bandWork)),
    );
    const rounds = Math.ceil(job.M / mostRows / this.threads);
    const height = Math.ceil(job.M / (rounds * this.threads));
    for (const piece of this.output.length === 0 ? [] : job.pieces) {
      const setup = {
        operation,
        options: piece.options,
        shared: { ...callers.shared, ...piece.shared },
      };
      const byRow = mapArguments({ ...callers.byRow, ...piece.byRow }, (each) => ({
        ...each,
        shape: [piece.rows, (each.shape as number[]).at(-1) ?? 1],
      }));
      for (let first = 0; first < piece.rows; first += height)
        this.bands.push({ setup, byRow, piece, first, rows: Math.min(height, piece.rows - first) });
    }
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
    return pool.run(
      this.threads,
      async (worker) => {
        let told: BandSetup | undefined;
        for (let band; (band = this.bands[this.nextBand++]);) {
          if (band.setup !== told) worker.tell({ setup: withOwnBuffers((told = band.setup)) });
          const rows = mapArguments(rowsOf(band), copyOf);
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
    const { N, K, cost } = this.job;
    this.threads = 1;
    let unbrokenWork = 0;
    for (const band of this.bands) {
      if (this.finished.has(band)) continue;
      // Lets an abort arrive, and a page draw.
      if (unbrokenWork >= bandWork / 8 && (signal ?? onProgress)) {
        await new Promise((resume) => setTimeout(resume));
        unbrokenWork = 0;
      }
      signal?.throwIfAborted();
      const { operation, options, shared } = band.setup;
      this.finish(
        band,
        engine.call(operation, options, { ...rowsOf(band), ...shared }) as Uint8Array,
      );
      unbrokenWork += band.rows * N * Math.max(K, 1) * cost;
    }
    if (this.bands.length === 0) onProgress?.(1);
  }

  private finish(band: Band, bytes: Uint8Array): void {
    const row = band.piece.firstRow + band.first;
    bytesOf(this.output).set(bytes, row * this.job.N * this.output.BYTES_PER_ELEMENT);
    this.finished.add(band);
    this.options.signal?.throwIfAborted();
    this.options.onProgress?.(this.finished.size / this.bands.length);
  }
}

function rowsOf({ byRow, piece, first, rows }: Band): Arguments {
  return mapArguments(byRow, ({ data, shape, format }, name) => {
    const [, width = 0] = shape as number[];
    if (data.length !== piece.rows * width)
      throw new InvalidArgumentError(`${name} was changed during the call`);
    return {
      data: data.subarray(first * width, (first + rows) * width),
      shape: [rows, width],
      format,
    };
  });
}

/** Posting a view would copy its whole buffer, which may be that of a checkpoint. */
function withOwnBuffers(setup: BandSetup): BandSetup {
  const shared = mapArguments(setup.shared, (each) =>
    each.data.byteLength === each.data.buffer.byteLength ? each : copyOf(each),
  );
  return { ...setup, shared };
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
