// The public functions. They pass arguments on; the module has every default and every rule.
import { toArgument, toBytes, typeName } from "./arrays.js";
import { BandRun, checkRunOptions, type Job } from "./bands.js";
import { Engine } from "./engine.js";
import { BackendUnavailableError, InvalidArgumentError } from "./errors.js";
import { toFailure } from "./failure.js";
import type { Operation } from "./mmaemu.js";
import { Pool } from "./pool.js";
import type { Runtime } from "./runtime.js";
import { TableFetcher } from "./tables.js";
import type { GemmResult, LoadOptions, Mmaemu, RunOptions, Tensor } from "./types.js";

interface PlannedProduct {
  plan: GemmResult["plan"];
  format: Tensor["format"];
  converted?: { a?: Tensor; b?: Tensor };
  job: Job;
}

function checked<Options extends object>(options: Options | undefined): Partial<Options> {
  if (options === undefined || typeName(options) === "Object") return options ?? {};
  throw new InvalidArgumentError(`the options must be an object; they are ${typeName(options)}`);
}

function locate(runtime: Runtime, option: string, location: unknown): URL {
  try {
    if (typeof location === "string" || location instanceof URL) return runtime.locate(location);
  } catch {
    // The message below serves a malformed URL too.
  }
  throw new InvalidArgumentError(`${option} must be a valid URL or path`);
}

async function start(
  runtime: Runtime,
  wasm: LoadOptions["wasm"],
): Promise<[WebAssembly.Module, Engine]> {
  const given = wasm ?? new URL("./mmaemu.wasm", import.meta.url);
  const source =
    typeof given === "string" || given instanceof URL
      ? locate(runtime, "wasm", given)
      : toBytes("wasm", given).slice();
  try {
    const code = await WebAssembly.compile(
      source instanceof URL ? await runtime.read(source) : source,
    );
    return [code, await Engine.start(code)];
  } catch (cause) {
    throw new BackendUnavailableError(
      `cannot load ${source instanceof URL ? source.href : "mmaemu.wasm"}: ${toFailure(cause).message}. ` +
        "It needs WebAssembly with SIMD and exceptions. If it is elsewhere, give load() its URL as wasm",
      { cause },
    );
  }
}

export async function loadOn(runtime: Runtime, loadOptions?: LoadOptions): Promise<Mmaemu> {
  const { wasm, tablesUrl, tables = [], ...unknown } = checked(loadOptions);
  for (const key of Object.keys(unknown)) {
    throw new InvalidArgumentError(`load() takes wasm, tablesUrl and tables, not ${key}`);
  }
  if (!Array.isArray(tables))
    throw new InvalidArgumentError("tables must be an array of files' bytes");
  const folder = tablesUrl === undefined ? undefined : locate(runtime, "tablesUrl", tablesUrl);

  const [code, engine] = await start(runtime, wasm);
  const pool = new Pool(runtime, code);
  const fetcher = new TableFetcher(engine, runtime, folder);

  // The module's answers have the types that Mmaemu declares.
  const call = (operation: Operation, options?: object, tensors?: Record<string, unknown>): never =>
    engine.call(operation, options, tensors) as never;
  const callWithTables = (...request: Parameters<typeof call>): Promise<never> =>
    fetcher.retrying(() => call(...request)) as Promise<never>;

  function split(options: RunOptions | undefined): [RunOptions & { threads: number }, object] {
    const { threads, signal, onProgress, ...rest } = checked(options);
    checkRunOptions({ threads, signal, onProgress });
    return [{ threads: threads ?? runtime.cores, signal, onProgress }, rest];
  }

  const scaledMm: Mmaemu["scaledMm"] = async (givenA, givenB, options) => {
    const [running, planning] = split(options);
    const operands = { a: toArgument("a", givenA), b: toArgument("b", givenB) };
    const { plan, format, converted, job } = (await fetcher.retrying(
      () => call("planProduct", planning, operands),
      running.signal,
    )) as PlannedProduct;
    const { a, b } = { ...operands, ...converted };
    const bands = new BandRun("runBand", job, a, b, running);
    await bands.run(engine, pool);
    plan.warnings.push(...bands.warnings);
    const data = bands.output as GemmResult["data"];
    return { data, shape: job.shape, format, plan, threads: bands.threads };
  };

  const library: Mmaemu = {
    ...(engine.call("library") as Pick<Mmaemu, "version" | "formats" | "presets" | "gpus">),
    scaledMm,
    accumulate: async (a, b, options) =>
      (await scaledMm(a, b, { ...checked(options), accumulate: true })) as never,
    async exactProduct(givenA, givenB, options) {
      const [running, planning] = split(options);
      const [a, b] = [toArgument("a", givenA), toArgument("b", givenB)];
      const job = engine.call("planExact", planning, { a, b }) as Job;
      const bands = new BandRun("runExactBand", job, a, b, running);
      await bands.run(engine, pool);
      return { data: bands.output as Float64Array<ArrayBuffer>, shape: job.shape };
    },
    async errorReport(a, b, out, options) {
      const [{ signal }, planning] = split(options);
      return (await fetcher.retrying(
        () => call("errorReport", planning, { a, b, out }),
        signal,
      )) as never;
    },
    async traceOutput(a, b, place, options) {
      if (!Array.isArray(place)) {
        throw new InvalidArgumentError("traceOutput takes the output's place as [row, column]");
      }
      const [row, column] = place as number[];
      const [{ signal }, planning] = split(options);
      return (await fetcher.retrying(
        () => call("traceOutput", { ...planning, row, column }, { a, b }),
        signal,
      )) as never;
    },
    async dot(a, b, options) {
      const { c, ...rest } = checked(options);
      return callWithTables("dot", rest, c === undefined ? { a, b } : { a, b, c });
    },

    explain: async (M, N, K, options) =>
      callWithTables("explain", { ...checked(options), M, N, K }),
    async sweepM(m, N, K, options) {
      if (!Array.isArray(m)) throw new InvalidArgumentError("sweepM takes M as [from, to]");
      const [M, to] = m as number[];
      return callWithTables("sweepM", { ...checked(options), M, N, K, to });
    },

    diff: (x, y, options) => call("diff", checked(options), { x, y }),
    deviation: (x, reference) => call("deviation", {}, { x, reference }),
    encode: (values, format, options) =>
      call("encode", { ...checked(options), format }, { values }),
    decode: (codes) => call("decode", {}, { codes }),
    quantize: (values, format) => call("quantize", { format }, { values }),
    random: (shape, options) => call("random", { ...checked(options), shape }),

    readTensor: (bytes, fileName, tensorName) =>
      call("readTensor", { fileName, tensorName }, { bytes: toBytes("the file", bytes) }),
    tensorNames: (bytes) => call("tensorNames", {}, { bytes: toBytes("the file", bytes) }),
    writeTensor: (output, fileName) => call("writeTensors", { fileName }, { output }),
    writeSafetensors: (tensors) =>
      call("writeTensors", { fileName: ".safetensors" }, checked(tensors)),

    preset: (preset) => call("preset", { preset }),
    profiles: () => callWithTables("profiles"),
    tables: () => callWithTables("tables"),
    addTable: async (bytes) => callWithTables("addTable", {}, { bytes: toBytes("a table", bytes) }),
    backends: () => call("backends"),
    memoryBytes: () => call("memoryBytes"),
  };
  for (const table of tables as NonNullable<LoadOptions["tables"]>) await library.addTable(table);
  return library;
}
