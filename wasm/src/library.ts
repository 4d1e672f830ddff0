// The public functions. They pass arguments on; the module has every default and every rule.
import {
  type Argument,
  type Arguments,
  hasCompanions,
  toArgument,
  toBytes,
  toFiles,
  typeName,
} from "./arrays.js";
import { BandRun, checkRunOptions, type Job } from "./bands.js";
import { camelCase, Engine } from "./engine.js";
import { BackendUnavailableError, InvalidArgumentError } from "./errors.js";
import { type Fault, toError, toFailure } from "./failure.js";
import type { Operation } from "./mmaemu.js";
import { Pool } from "./pool.js";
import type { Runtime } from "./runtime.js";
import { TableFetcher } from "./tables.js";
import type {
  AttentionPlan,
  ExactOptions,
  GemmResult,
  LoadOptions,
  Mmaemu,
  OptionInfo,
  RunOptions,
  Tensor,
} from "./types.js";

interface PlannedProduct {
  plan: GemmResult["plan"];
  format: Tensor["format"];
  job: Job;
}

interface PlannedAttention {
  plan: AttentionPlan;
  job: Job;
  lseShape: number[];
  hasTokensFirst: boolean;
}

function checked<Options extends object>(options: Options | undefined): Partial<Options> {
  if (options === undefined || typeName(options) === "Object") return options ?? {};
  throw new InvalidArgumentError(`the options must be an object; they are ${typeName(options)}`);
}

/** Parts the options that are tensors from the others. */
function gather(options: object, rows: readonly OptionInfo[]): [plain: object, tensors: Arguments] {
  const types = new Map(rows.map(({ name, type }) => [camelCase(name), type]));
  const [plain, tensors]: [[string, unknown][], Arguments] = [[], {}];
  for (const [key, value] of Object.entries(options) as [string, unknown][]) {
    const type = types.get(key);
    const isTensor = type === "tensor" || (type === "scale" && typeof value === "object");
    if (value === undefined || value === null || !isTensor) plain.push([key, value]);
    else tensors[key] = toArgument(key, value);
  }
  return [Object.fromEntries(plain), tensors];
}

/** With those that the operands' files record, unless the call has its own. */
function withSaved(options: object, ...operands: unknown[]): object {
  const saved = operands.map((each) => (each as Partial<Argument> | undefined)?.options);
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  return Object.assign({}, ...saved, Object.fromEntries(given)) as object;
}

const withFailure = ({ validation, ...rest }: { validation: "ok" | Fault }): never =>
  ({
    ...rest,
    validation: validation === "ok" ? validation : toFailure(toError(validation)),
  }) as never;

/** Its elements alone. */
const bare = ({ data, shape, format }: Argument): Argument => ({ data, shape, format });

const shapeOf = (given: unknown): unknown => (given as Partial<Tensor> | null)?.shape ?? given;

function placeOf(caller: string, place: unknown): object {
  if (!Array.isArray(place))
    throw new InvalidArgumentError(`${caller} takes the output's place as [row, column]`);
  const [row, column] = place as unknown[];
  return { row, column };
}

/** A row of the job has the output's codes, and then the log-sum-exp in two more elements. */
function partRows(both: Uint16Array, { plan, job, lseShape, hasTokensFirst }: PlannedAttention) {
  const { heads, queries, headSize } = plan;
  const [data, lse] = [new Uint16Array(job.M * headSize), new Uint16Array(2 * job.M)];
  for (let row = 0; row < job.M; ++row) {
    const inBatch = row % (heads * queries);
    const swapped = row - inBatch + (row % queries) * heads + Math.floor(inBatch / queries);
    const end = row * job.N + headSize;
    data.set(both.subarray(end - headSize, end), (hasTokensFirst ? swapped : row) * headSize);
    lse.set(both.subarray(end, end + 2), 2 * row);
  }
  return {
    data,
    shape: job.shape,
    format: plan.outDtype,
    lse: { data: new Float32Array(lse.buffer), shape: lseShape, format: "fp32" as const },
  };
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
  const about = engine.call("library") as Pick<
    Mmaemu,
    "version" | "formats" | "presets" | "recipes" | "gpus" | "options"
  >;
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

  function callOnOperands(
    operation: Operation,
    operands: Record<string, unknown>,
    options: object,
  ): never {
    const [plain, tensors] = gather(withSaved(options, operands.a, operands.b), about.options);
    return call(operation, plain, { ...tensors, ...operands });
  }

  const callOnProduct = (
    operation: Operation,
    operands: Record<string, unknown>,
    options: object,
    signal?: AbortSignal,
  ): Promise<never> =>
    fetcher.retrying(() => callOnOperands(operation, operands, options), signal) as Promise<never>;

  const read = (operation: Operation, files: unknown, fileName: unknown, name: unknown): never =>
    call(
      operation,
      { ...(typeName(name) === "Object" ? (name as object) : { tensorName: name }), fileName },
      toFiles(files),
    );

  /** With its one scale still beside it. An option replaces that, and the scales of its rows. */
  function expanded(given: Argument, option: unknown): Argument {
    const operand = option === undefined ? given : { ...given, scales: undefined };
    if (!hasCompanions(operand)) return operand;
    const values: Argument = call("dequantize", {}, { operand: { ...operand, scale: undefined } });
    return { ...values, scale: operand.scale, rowsAlongK: given.rowsAlongK };
  }

  const scaledMm: Mmaemu["scaledMm"] = async (givenA, givenB, options) => {
    const [running, planning] = split(options);
    const [a, b] = [toArgument("a", givenA), toArgument("b", givenB)];
    const { plan, format, job }: PlannedProduct = await callOnProduct(
      "planProduct",
      { a, b },
      planning,
      running.signal,
    );
    const bands = new BandRun(
      "runBand",
      job,
      { byRow: { a: bare(a) }, shared: { b: bare(b) } },
      running,
    );
    await bands.run(engine, pool);
    plan.warnings.push(...bands.warnings);
    const data = bands.output as GemmResult["data"];
    return { data, shape: job.shape, format, plan, threads: bands.threads };
  };

  const attention: Mmaemu["attention"] = async (q, k, v, options) => {
    const [running, planning] = split(options);
    const planned: PlannedAttention = await callOnProduct(
      "planAttention",
      { q, k, v },
      planning,
      running.signal,
    );
    const { plan, job } = planned;
    const bands = new BandRun("runAttentionBand", job, { byRow: {}, shared: {} }, running);
    await bands.run(engine, pool);
    plan.warnings.push(...bands.warnings);
    return { ...partRows(bands.output as Uint16Array, planned), plan, threads: bands.threads };
  };

  /** For a call that runs on this thread. */
  async function callHere(
    operation: Operation,
    operands: Record<string, unknown>,
    options: RunOptions | undefined,
    further: object = {},
  ): Promise<never> {
    const [{ signal }, planning] = split(options);
    return callOnProduct(operation, operands, { ...planning, ...further }, signal);
  }

  const library: Mmaemu = {
    ...about,
    attention,
    explainAttention: (q, k, options) =>
      callHere("explainAttention", {}, options, { q: shapeOf(q), k: shapeOf(k) }),
    attentionErrors: (q, k, v, options) => callHere("attentionErrors", { q, k, v }, options),
    traceAttention: async (q, k, v, place, options) =>
      callHere("traceAttention", { q, k, v }, options, placeOf("traceAttention", place)),
    identifyAttention: (q, k, v, out, options) =>
      callHere("identifyAttention", { q, k, v, out }, options),
    scaledMm,
    accumulate: async (a, b, options) =>
      (await scaledMm(a, b, { ...checked(options), accumulate: true })) as never,
    async exactProduct(givenA, givenB, options) {
      const [running, planning] = split(options);
      const stored = toArgument("b", givenB);
      const { bias } = withSaved({ bias: options?.bias }, stored) as ExactOptions;
      const [plain, tensors] = gather(
        { ...planning, bias },
        about.options.filter(({ name }) => ["scale_a", "scale_b", "bias"].includes(name)),
      );
      const a = expanded(toArgument("a", givenA), options?.scaleA);
      const b = expanded(
        { ...stored, rowsAlongK: hasCompanions(stored) || stored.rowsAlongK },
        options?.scaleB,
      );
      const job: Job = call("planExact", plain, { a, b, ...tensors });
      const bands = new BandRun("runExactBand", job, { byRow: { a }, shared: { b } }, running);
      await bands.run(engine, pool);
      return { data: bands.output as Float64Array<ArrayBuffer>, shape: job.shape };
    },
    outline: (a, b, options) => callOnOperands("outline", { a, b }, split(options)[1]),
    plan: (a, b, options) => callHere("plan", { a, b }, options),
    prepare: (a, b, options) => callOnOperands("prepare", { a, b }, split(options)[1]),
    errorReport: (a, b, out, options) => callHere("errorReport", { a, b, out }, options),
    identify: (a, b, out, options) => callHere("identify", { a, b, out }, options),
    distinguish: (first, second, format) => call("distinguish", { first, second, format }),
    traceOutput: async (a, b, place, options) =>
      callHere("traceOutput", { a, b }, options, placeOf("traceOutput", place)),
    async dot(a, b, options) {
      const [plain, tensors] = gather(
        checked(options),
        about.options.filter(({ takers }) => takers.includes("dot")),
      );
      return callWithTables("dot", plain, { a, b, ...tensors });
    },

    async explain(M, N, K, options) {
      return withFailure(await callOnProduct("explain", {}, { ...checked(options), M, N, K }));
    },
    async sweepM(m, N, K, options) {
      if (!Array.isArray(m)) throw new InvalidArgumentError("sweepM takes M as [from, to]");
      const [M, to] = m as number[];
      return callOnProduct("sweepM", {}, { ...checked(options), M, N, K, to });
    },
    async explainModel(config, m, options) {
      if (!Array.isArray(m)) throw new InvalidArgumentError("explainModel takes M as [from, to]");
      const [from, to] = m as number[];
      const bytes =
        typeof config === "string" ? new TextEncoder().encode(config) : toBytes("config", config);
      const model: { layers: { validation: "ok" | Fault }[] } = await callOnProduct(
        "explainModel",
        { config: bytes },
        { ...checked(options), from, to },
      );
      return { ...model, layers: model.layers.map(withFailure) } as never;
    },

    diff: (x, y, options) => call("diff", checked(options), { x, y }),
    deviation: (x, reference) => call("deviation", {}, { x, reference }),
    encode: (values, format, options) =>
      call("encode", { ...checked(options), format }, { values }),
    decode: (codes) => call("decode", {}, { codes }),
    quantize: (values, format, options) =>
      call("quantize", { ...checked(options), format }, { values }),
    compress: (operand, form) => call("compress", { form }, { operand }),
    dequantize: (operand) => call("dequantize", {}, { operand }),
    random: (shape, options) => call("random", { ...checked(options), shape }),

    readTensor: (files, fileName, name) => read("readTensor", files, fileName, name),
    readOperand: (files, fileName, name) => read("readOperand", files, fileName, name),
    readQuantized: (files, tensorName, options) =>
      read("readQuantized", files, undefined, { ...checked(options), tensorName }),
    tensorNames: (files) => call("tensorNames", {}, toFiles(files)),
    writeQuantized: (operand, tensorName) => call("writeQuantized", { tensorName }, { operand }),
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
