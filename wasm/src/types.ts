// What the library takes and returns. Keys are those of the command's JSON, in camelCase.
import type { AttentionCalls } from "./attention-types.js";

export type * from "./attention-types.js";

export type Format =
  | "e4m3"
  | "e5m2"
  | "fp16"
  | "bf16"
  | "tf32"
  | "fp32"
  | "e3m2"
  | "e2m3"
  | "e2m1"
  | "ue8m0"
  | "e4m3fnuz"
  | "e5m2fnuz";
export type Recipe =
  | "tensorwise"
  | "rowwise"
  | "rowwise-swapped"
  | "blockwise"
  | "blockwise-cutlass"
  | "mx"
  | "nvfp4"
  | "mxf4"
  | "mxf4-16";
export type Merge = "wide" | "narrow" | "in-place";
export type KOrder =
  "plain" | "sliced" | "remainder-first" | "remainder-first-32" | "remainder-first-128";
export type ScaleOrder = "product" | "a-first" | "b-first";
export type Tf32Rounding = "away" | "even" | "cut";
export type BiasOrder = "fused" | "after-scaling" | "after-cast";
/** Also in any letter case, or as torch spells it. */
export type FormatName = Format | (string & {});
export type Scheme = "none" | "serial" | "pairwise" | "contiguous";
export type Maturity = "validated" | "experimental" | "custom";

/** One code in each element: bytes up to 8 bits, a Uint16Array for 16, and a Float32Array for 32. */
export type Codes = Uint8Array<ArrayBuffer> | Uint16Array<ArrayBuffer> | Float32Array<ArrayBuffer>;

export type Elements =
  | Uint8Array
  | Uint16Array
  | Uint32Array
  | Int8Array
  | Int16Array
  | Int32Array
  | BigInt64Array
  | BigUint64Array
  | Float32Array
  | Float64Array;

/** What goes with an operand whose rows run along K. A GEMM uses them unless its options have them. */
export interface Companions<Part> {
  recipe?: Recipe;
  /** One for each row. */
  scales?: Part;
  /** [rows, or tiles of 128 rows; blocks of K] */
  blockScales?: Part;
  /** With these, the operand is 2:4 sparse A: [M, K/2]. */
  positions?: TensorLike;
  /** With these, the operand is the indices of lookup-table B: [N, 3K/8] bytes. */
  tables?: Part;
  /** As B it is [N, K], whatever transposeB says. So is any that has scales of rows or blocks. */
  rowsAlongK?: boolean;
  /** It is a stack, and `scales` repeats one scale for each matrix. */
  scalesByMatrix?: boolean;
  /** Of a checkpoint's weight: the static scale with which A is quantised. */
  inputScale?: number;
  /** In its place, one for each matrix of a stack. */
  inputScales?: Part;
  /** What a file of --save-operands records of its call. A GEMM uses those that it is not given. */
  options?: { recipe?: Recipe; bias?: FileTensor; c?: FileTensor; scaleResult?: number };
}

/**
 * Row-major. Integers are codes where a format of their width is stated. Otherwise signed ones are
 * values, and unsigned ones of up to 32 bits are refused.
 */
export interface TensorInput extends Companions<TensorLike> {
  data: Elements | readonly number[];
  shape: readonly number[];
  format?: FormatName;
  /** As quantize() gives it. A GEMM uses it unless its options have this operand's scale. */
  scale?: number;
  /** Bytes with no format hold one code each, even if they are FP4. */
  unpacked?: boolean;
}

/** A bare array is a vector. */
export type TensorLike = TensorInput | Elements | readonly number[];

export interface Tensor<Data extends Elements = Codes> {
  data: Data;
  shape: number[];
  format: Format;
}

/** `scale` is 1 for a recipe that has none for the whole tensor. */
export interface Quantized extends Tensor, Companions<Tensor> {
  scale: number;
}

/** The indices of lookup-table B have no format. */
export type Stored = Omit<Quantized, "format"> & { format?: Format };

export type Bytes = Uint8Array | ArrayBuffer;

/** One file, or the files of a model's folder by their names. */
export type Files = Bytes | Record<string, Bytes>;

export interface ReadOptions {
  tensorName?: string;
  /** Whether a text file's first row holds labels. One that could be read either way needs this. */
  header?: boolean;
  /** The same for its first column. */
  index?: boolean;
}

export interface StoredOptions {
  /** That of codes whose file does not say it. */
  format?: FormatName;
  recipe?: Recipe;
}

export interface CustomPreset {
  block: number;
  term: number;
  result: number;
  floor?: number;
  fp16Floor?: number;
  late?: boolean;
  chunk?: number;
}

/** At most one of these. With none, the profile is "hopper". */
export interface Target {
  /** A platform: its rejections, and its split or a refusal. */
  profile?: string;
  /** The arithmetic alone, at any shape. */
  preset?: string | CustomPreset;
  /** Its preset, and the best that is known of its split. */
  gpu?: string;
}

export interface OperandFormats {
  /** What A's values become, or what its codes are. By default its own if not fp32, else the GPU's FP8. */
  aFormat?: FormatName;
  bFormat?: FormatName;
}

export interface Rounding {
  /** How fp32 values become tf32: by default "away" in a GEMM, as in cuBLAS, and "cut" in dot(). */
  tf32Rounding?: Tf32Rounding;
}

export interface Scales {
  /** A number, rounded once to fp32; or one for each row of A. */
  scaleA?: number | TensorLike;
  /** Likewise, for the columns of B. */
  scaleB?: number | TensorLike;
}

export interface PlanOptions extends Target, OperandFormats, Rounding, Scales {
  /** N values. */
  bias?: TensorLike;
  /** By default, the one that the scales select. */
  recipe?: Recipe;
  /** Slow accumulation restarts after this many elements, in place of the preset's number. */
  restart?: number;
  scaleOrder?: ScaleOrder;
  biasOrder?: BiasOrder;
  /** A is dense, has two zeros in each four, and runs as 2:4 sparse. */
  sparseA?: boolean;
  /** B is packed into lookup tables first. */
  lookupB?: boolean;
  /** Fast accumulation. The default is slow, as in torch. */
  fast?: boolean;
  splitk?:
    | "auto"
    | "assume"
    | "predict"
    | 1
    | "1"
    | `${number},${Scheme}`
    | `${number},${Scheme},${Merge}`
    | { S: number; scheme: Scheme };
  /** These two are for 16-bit inputs, in place of those that come with the split. */
  merge?: Merge;
  kOrder?: KOrder;
  accumulator?: "fp32" | "fp16";
  /** Neither infer nor assume that K is not split. */
  strict?: boolean;
  /** cuBLASLt's, in bytes, in place of the profile's. */
  workspace?: number;
  /** If no target is named: assume an unknown split, and run what the platform would reject. */
  forgiving?: boolean;
  /** By default fp32. */
  outDtype?: FormatName;
  /** For FP8 output. */
  scaleResult?: number;
  /** Give the raw fp32 accumulator; outDtype then only selects the split. */
  accumulate?: boolean;
  /** "auto", "cpu", or a name from backends(). All give the same bits. */
  backend?: string;
}

export interface RunOptions {
  /** At most this many workers; by default one for each core. With 1, the caller's thread runs it. */
  threads?: number;
  /** Stops the call, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Gets the finished fraction after each band of rows. */
  onProgress?: (fraction: number) => void;
}

export interface BlockScales {
  /** [M or N, blocks of K], whichever way B is stored. */
  blockScaleA?: TensorLike;
  blockScaleB?: TensorLike;
}

export interface GemmOptions extends PlanOptions, BlockScales, RunOptions {
  /** [M, N]: where each accumulator starts. */
  c?: TensorLike;
  aPositions?: TensorLike;
  bTables?: TensorLike;
  /** For a grouped product: B is [E, K, N], and these E integers end each one's rows of A. */
  offsets?: TensorLike;
  /** As sparseA, but keeps the two largest of each four. */
  prune?: boolean;
  /** B is [N, K], as a linear layer's weight is. */
  transposeB?: boolean;
  /** Round values that a format cannot hold: to nearest even, saturating. */
  round?: boolean;
  /** Scale each operand's values into its format's range, then round. */
  quantize?: boolean;
}

export interface IdentifyOptions extends GemmOptions {
  /** Confirm every match on all outputs, however long that takes. */
  exhaustive?: boolean;
}

export interface ExactOptions extends OperandFormats, Scales, RunOptions {
  transposeB?: boolean;
  bias?: TensorLike;
}

export interface DotOptions extends Target, OperandFormats, Rounding, BlockScales {
  recipe?: "mx" | "nvfp4" | "mxf4" | "mxf4-16";
  /** Where each row's chain starts. */
  c?: TensorLike;
  accumulator?: "fp32" | "fp16";
  round?: boolean;
  trace?: boolean;
  /** Trace this row alone. */
  row?: number;
}

/** A way out of an error. */
export interface Remedy {
  option: string;
  /** Missing if only the caller can know it. */
  value?: string | boolean;
  /** Completes "Use OPTION ...". */
  effect: string;
}

export interface Failure {
  name: string;
  /** The reason, followed by the remedies. */
  message: string;
  /** The argument, option or file at fault; empty if it is the call as a whole. */
  subject: string;
  detail: string;
  /** The detail, after the subject and a colon if there is one. */
  reason: string;
  remedies: readonly Remedy[];
}

export interface Warning {
  name:
    | "ExperimentalPresetWarning"
    | "UnverifiedSplitWarning"
    | "UnvalidatedEnvelopeWarning"
    | "AssumedSplitWarning"
    | "BackendFallbackWarning";
  message: string;
  /** What backs an experimental use. The message ends with it. */
  evidence?: string;
}

/** A row of the table of options that all front ends share. */
export interface OptionInfo {
  /** In snake_case. */
  name: string;
  type: "flag" | "integer" | "bytes" | "text" | "scale" | "tensor";
  /** Gives the command and Python its default; empty if none does. */
  variable: string;
  /** The front ends that offer it, and the calls that take it. */
  takers: (
    "command" | "python" | "javascript" | "dot" | "explain" | "gemm" | "identify" | "attention"
  )[];
}

export interface FormatInfo {
  name: Format;
  bytes: number;
  exponentBits: number;
  fractionBits: number;
  /** Low bits of the word that are not part of the number. */
  ignoredBits: number;
  bias: number;
}

export interface Unit {
  /** Which step it takes. Those of AMD read only `block`. */
  family: "nvidia" | "cdna1" | "cdna2" | "cdna3" | "cdna3_fp8" | "rdna3" | "rdna4" | "rdna4_fp8";
  /** That step, in a few words. */
  summary: string;
  block: number;
  /** 0 if the family aligns no term. */
  term: number;
  result: number;
  floor: number;
  fp16Floor: number;
  late: boolean;
  twoFp16Steps: boolean;
  /** How many products are summed exactly to make one term. */
  group: number;
}

export interface RecipeInfo {
  name: Recipe;
  /** Elements of K for each scale; 0 for all of them. */
  block: number;
  scaleFormat: Format;
  elementFormat: Format;
  evidence: string | null;
}

export interface Preset {
  name: string;
  vendor: "NVIDIA" | "AMD";
  modes: {
    inputs: Format[];
    unit: Unit;
    dotMaturity: Maturity;
    fp16DotMaturity: Maturity;
    gemmMaturity: Maturity;
    /** 0 if slow accumulation is the same as fast; null if there is none. */
    slowChunk: number | null;
    schemes: Scheme[];
    evidence: string;
  }[];
  sparseA: boolean;
  mxBlocks: boolean;
  fp4Blocks: boolean;
  lookupB: boolean;
}

export interface Gpu {
  name: string;
  /** "sm_90" or "gfx942". */
  capability: string;
  preset: string;
}

export interface Device {
  gpu: string;
  capability: string;
  smCount: number;
  cublaslt: string;
  torch: string | null;
}

export interface Profile {
  name: string;
  preset: string;
  maturity: Maturity;
  splitMaturity: Maturity | "none";
  caller: string | null;
  workspace: number | null;
  alignment: number;
  tableId: string | null;
  device: Device | null;
}

export interface TableInfo {
  id: string;
  platform: Device;
  preset: string;
  profiles: Profile[];
  bytes: number;
  rows: number;
  splitRows: number;
  verifiedCombinations: number;
  provenance: Record<string, string>;
  envelopes: {
    workspace: number;
    verified: boolean;
    evidence: string;
    kMin: number;
    kGrid: number[];
  }[];
  settings: {
    workspace: number;
    a: Format;
    b: Format;
    out: Format;
    fast: boolean;
    rows: number;
    splitRows: number;
    M: [number, number];
    N: [number, number];
    K: [number, number];
    /** The envelope's bound on M * N, for each K of its grid. */
    unsplitAbove: (number | null)[] | null;
  }[];
}

export interface Backend {
  name: string;
  available: boolean;
  reason: string;
}

export type SplitSource =
  | "explicit"
  | "workspace0"
  | "table"
  | "live-query"
  | "envelope"
  | "predicted"
  | "assumed"
  | "preset";

export interface SplitDecision {
  S: number;
  scheme: Scheme;
  merge: Merge;
  kOrder: KOrder;
  source: SplitSource;
  verified: boolean;
  tableId: string | null;
  note: string;
  /** Of a prediction, from 0 to 1. */
  confidence: number | null;
}

export interface Schedule {
  tile: number;
  splits: {
    firstTile: number;
    tileStride: number;
    size: number;
    /** Each is the first k and the one after the last. Null past 16,384 ranges in all. */
    kRanges: [number, number][] | null;
  }[];
  /** The addends of the total. Two splits in one addend are added first. */
  order: number[][];
}

/** What planning decided for a call that can run. */
export interface Plan {
  M: number;
  N: number;
  K: number;
  aFormat: Format;
  bFormat: Format;
  outDtype: Format;
  fast: boolean;
  accumulate: boolean;
  accumulator: Format;
  scaleA: number;
  scaleB: number;
  scaleResult: number;
  recipe: Recipe;
  recipeEvidence: string | null;
  scaleOrder: ScaleOrder;
  /** Null without a bias. */
  biasOrder: BiasOrder | null;
  hasC: boolean;
  sparseA: boolean;
  lookupB: boolean;
  profile: string | null;
  platform: Profile | null;
  preset: string;
  presetMaturity: Maturity;
  evidence: string;
  unit: Unit;
  chunk: number;
  split: SplitDecision;
  /** What was done to a checkpoint's codes for this GPU. The notes repeat it. */
  conversions: string[];
  steps: { step: SplitSource; decided: boolean; reason: string }[];
  schedule: Schedule;
  /** Recorded shapes near one whose split is unknown. They are no evidence of it. */
  hints: { M: number; N: number; K: number; S: number; scheme: Scheme }[];
  backend: string;
  notes: string[];
  warnings: Warning[];
}

type Unreached =
  | "scaleOrder"
  | "presetMaturity"
  | "evidence"
  | "unit"
  | "chunk"
  | "split"
  | "schedule"
  | "backend";

/** A plan, or as much of one as there is beside the error that the call would throw. */
export type Explanation =
  | (Plan & { validation: "ok" })
  | (Omit<Plan, Unreached> & { [Key in Unreached]: Plan[Key] | null } & { validation: Failure });

/** How an argument was read. */
export interface OperandInfo {
  source: string;
  shape: number[];
  format: Format;
  formatAssumed: boolean;
  rawBits: boolean;
  /** How many values rounding changed. */
  rounded: number;
  quantized: boolean;
}

export interface GemmResult<Data extends Codes = Codes> extends Tensor<Data> {
  plan: Plan & {
    a: OperandInfo;
    b: OperandInfo;
    /** About how long a multiply-add takes, where the FP8 kernel's takes 1; and in exactProduct(). */
    cost: number;
    exactCost: number;
  };
  /** How many threads ran it. */
  threads: number;
}

export interface SweepRange {
  from: number;
  /** Inclusive. */
  to: number;
  /** Null where the split is unknown. */
  S: number | null;
  scheme: Scheme | null;
  merge: Merge | null;
  kOrder: KOrder | null;
  sources: SplitSource[];
  verified: boolean;
  samples: number;
  /** Of sampled outputs, against the last range with a split; null if that has the same one. */
  changedShare: number | null;
  /** Where the split is unknown or assumed: the share of outputs that S = 2, 4 or 8 would change. */
  ifSplit: { S: number; changedShare: number }[];
  /** The least, where the split is predicted. */
  confidence: number | null;
  /** Where it is unknown or assumed: what splitk "predict" would give. */
  predictions: (Pick<SplitDecision, "S" | "scheme" | "merge" | "kOrder"> & {
    from: number;
    to: number;
    confidence: number;
  })[];
}

export interface ModelSweep {
  modelType: string;
  notes: string[];
  /** One GPU's part of each weight [N, K]. A layer that the profile rejects has no ranges. */
  layers: {
    name: string;
    N: number;
    K: number;
    bias: boolean;
    sweep: SweepRange[];
    validation: "ok" | Failure;
  }[];
}

/** Root mean squares of what each stage adds, divided by that of the exact product. */
export interface ErrorReport {
  samples: number;
  nonFinite: number;
  total: number;
  quantizing: number;
  accumulating: number;
  casting: number;
}

/** A value on its way through a step. `value - kept` is lost. */
export interface TraceValue {
  value: number;
  kept: number;
  rounding: "none" | "cut" | "floor" | "nearest" | "flush";
  /** It is shortened to a multiple of 2 to this power. */
  lastPlace: number | null;
}

export interface TraceStep {
  /** E; null if a term is NaN or Inf. */
  exponent: number | null;
  /** c, whose k is null, and then the products. `part` is the index of one that takes the term. */
  terms: (TraceValue & { k: number | null; exponent: number | null; part: number | null })[];
  /** What one of AMD's steps adds up before its last sum, such as that of its even k. */
  parts: (TraceValue & { name: string })[];
  sum: number;
  result: number;
  lateC: number | null;
  /** The accumulator after this step, in hexadecimal. */
  bits: string;
}

export interface DotResult extends Tensor {
  plan: {
    a: OperandInfo;
    b: OperandInfo;
    c: OperandInfo | null;
    preset: string;
    presetMaturity: Maturity;
    evidence: string;
    unit: Unit;
    accumulator: Format;
    notes: string[];
    warnings: Warning[];
  };
  trace: { row: number; steps: TraceStep[] }[];
}

export interface ChainTrace {
  /** Its elements: each range is the first k and the one after the last. */
  kRanges: [number, number][];
  result: number;
  /** Of the split's chains so far. */
  sum: number;
  /** The double nearest to the sum of its products. */
  exact: number;
}

export interface OutputTrace {
  splits: { chains: ChainTrace[]; partial: number }[];
  /** One for each entry of the schedule's order, with the total after it. */
  additions: { addend: number; total: number }[];
  accumulator: number;
  /** The product of the two scales, rounded to fp32. */
  alpha: number;
  /** What the final cast is given. */
  scaled: number;
  value: number;
  bits: string;
  /** The elements that are multiplied, as one row each, with their scales. */
  a: Quantized;
  b: Quantized;
  bias: number | null;
  plan: GemmResult["plan"];
}

/** But for S and scheme, which are splitk, each is the option that repeats the call. */
export interface Configuration {
  preset: string;
  fast: boolean;
  S: number;
  scheme: Scheme;
  merge: Merge;
  kOrder: KOrder;
  accumulator: "fp32" | "fp16";
  restart: number | null;
  recipe: Recipe;
  scaleOrder: ScaleOrder | null;
  biasOrder: BiasOrder;
  outDtype: Format;
  /** Null unless it changes an operand. */
  tf32Rounding: Tf32Rounding | null;
  transposeB: boolean;
}

/** Some outputs, and the inclusive ranges of rows and of columns that have one. */
export interface Places {
  count: number;
  rows: [number, number][];
  columns: [number, number][];
}

export interface Identification {
  /** Only the first two are a pass. */
  verdict: "exact" | "plausible" | "inconclusive" | "wrong";
  outputs: number;
  /** How many were tried. */
  configurations: number;
  /** Each reproduces every output. */
  matches: Configuration[];
  /** These fit the sampled outputs, and were not run on all. */
  unconfirmed: Configuration[];
  /** From here to `map`, for an output with no match. */
  nearest: Configuration | null;
  mismatches: Places;
  /** The summation whose noise set the limits, such as "hopper, fast". */
  bound: string | null;
  /** Each is past the limit for one output. */
  outliers: Places;
  firstOutliers: {
    row: number;
    column: number;
    value: number;
    expected: number;
    tolerance: number;
  }[];
  faults: string[];
  /** Where the fault is, as inclusive ranges. Empty if it is all over. */
  places: { rows: [number, number]; columns: [number, number] }[];
  /**
   * The smallest error that would have failed, as a share of the outputs' root mean square: in every
   * output, in one row, column or 16 x 16 tile, and in one output.
   */
  sharpness: { overall: number; part: number; output: number } | null;
  /** For each cell of so many outputs, the largest error that the cast does not explain, in noises. */
  map: { errors: Tensor; cellRows: number; cellColumns: number } | null;
  notes: string[];
  warnings: Warning[];
  /** All of that in words, as the command prints it. */
  report: { label: string; text: string }[];
  a: OperandInfo;
  b: OperandInfo;
  out: OperandInfo;
}

export interface Deviation {
  /** Signed steps of x's format from the reference to x. NaN if just one of the two is NaN. */
  ulps: Float64Array<ArrayBuffer>;
  /** How many of x are not the reference, rounded to nearest. */
  misrounded: number;
  /** Pairs with NaN or Inf, which `error` and `shrinkage` leave out. */
  nonFinite: number;
  /** The root mean square of x - reference, over that of the reference. */
  error: number;
  /** The s for which (1 - s) * reference fits x best. */
  shrinkage: number;
}

export interface Diff {
  equal: boolean;
  x: OperandInfo;
  y: OperandInfo;
  elements: number;
  mismatches: number;
  zeroSign: number;
  nanPayload: number;
  /** The other mismatches, of which `oneNan` have NaN on one side. */
  value: number;
  oneNan: number;
  maxUlps: number;
  meanUlps: number;
  first: {
    index: number[];
    x: number;
    y: number;
    xBits: string;
    yBits: string;
    ulps: number | null;
  }[];
  notes: string[];
}

export interface FileTensor {
  data: Elements;
  shape: number[];
  /** Missing if the file holds raw bit patterns, integers or doubles. */
  format?: Format;
  unpacked?: boolean;
  /** What was left out in reading, such as a heading. */
  notes: string[];
}

/** It has a scale only if its file has something beside it. */
export interface FileOperand extends FileTensor, Companions<Tensor> {
  scale?: number;
  /** The names of the tensors that were read with it. */
  companions?: string[];
}

export interface LoadOptions {
  /** Where mmaemu.wasm is, or its bytes. By default it is beside this module. */
  wasm?: string | URL | Bytes;
  /** The folder with the shipped tables. By default it is beside this module. */
  tablesUrl?: string | URL;
  /** Your own tables, each of which adds its profiles. */
  tables?: readonly Bytes[];
}

/** Nothing here needs freeing. Calls that may need a table or a worker return a promise. */
export interface Mmaemu extends AttentionCalls {
  readonly version: string;
  readonly formats: readonly FormatInfo[];
  readonly presets: readonly Preset[];
  readonly recipes: readonly RecipeInfo[];
  readonly options: readonly OptionInfo[];
  readonly gpus: readonly Gpu[];

  /** a [..., K] times b [K, N]. Leave their data unchanged until the promise settles. */
  scaledMm: (a: TensorLike, b: TensorLike, options?: GemmOptions) => Promise<GemmResult>;
  /** The same with no scale or cast, and with none of a platform's rules on sizes. */
  accumulate: (
    a: TensorLike,
    b: TensorLike,
    options?: GemmOptions,
  ) => Promise<GemmResult<Float32Array<ArrayBuffer>>>;
  /** The double nearest to each exact sum of the values as given, times the scales, plus any bias. */
  exactProduct: (
    a: TensorLike,
    b: TensorLike,
    options?: ExactOptions,
  ) => Promise<{ data: Float64Array<ArrayBuffer>; shape: number[] }>;
  /** What scaledMm() would make of these operands. It reads no element of them. */
  outline: (
    a: TensorLike,
    b: TensorLike,
    options?: GemmOptions,
  ) => Pick<GemmResult["plan"], "M" | "N" | "K" | "a" | "b" | "aFormat" | "bFormat" | "recipe">;
  /** The plan that scaledMm() would follow, or its refusal. It too reads no element. */
  plan: (a: TensorLike, b: TensorLike, options?: GemmOptions) => Promise<GemmResult["plan"]>;
  /** The codes and scales that scaledMm() would make, for several calls to share. B becomes [N, K]. */
  prepare: (
    a: TensorLike,
    b: TensorLike,
    options?: GemmOptions,
  ) => Record<"a" | "b", Stored & { rounded: number }>;
  /** For `out`, which scaledMm() gave for these arguments. */
  errorReport: (
    a: TensorLike,
    b: TensorLike,
    out: TensorLike,
    options?: GemmOptions,
  ) => Promise<ErrorReport>;
  /**
   * Whether `out` is right, and which modelled hardware gives it. A target, `fast` (true or false),
   * `restart`, `splitk` and the two orders narrow the search and the tolerance. It runs on the
   * calling thread.
   */
  identify: (
    a: TensorLike,
    b: TensorLike,
    out: TensorLike,
    options?: IdentifyOptions,
  ) => Promise<Identification>;
  /** A short product, a [128, 64] by b [128, 64] transposed, on which two presets disagree. */
  distinguish: (
    first: string | CustomPreset,
    second: string | CustomPreset,
    format?: FormatName,
  ) => { a: Tensor; b: Tensor; first: Tensor; second: Tensor; differing: number };
  /** How scaledMm() arrives at one output. A's leading dimensions fold into the row. */
  traceOutput: (
    a: TensorLike,
    b: TensorLike,
    place: readonly [row: number, column: number],
    options?: GemmOptions,
  ) => Promise<OutputTrace>;
  /** One chain for each row of a and b [rows, K]. */
  dot: (a: TensorLike, b: TensorLike, options?: DotOptions) => Promise<DotResult>;

  /** Rejects only for an invalid argument: a refusal is in `validation`. */
  explain: (m: number, n: number, k: number, options?: PlanOptions) => Promise<Explanation>;
  /** The splits at each M from `m[0]` to `m[1]`. */
  sweepM: (
    m: readonly [number, number],
    n: number,
    k: number,
    options?: PlanOptions,
  ) => Promise<SweepRange[]>;
  /** sweepM() for each linear layer of a Hugging Face config.json, from its text or its bytes. */
  explainModel: (
    config: string | Uint8Array | ArrayBuffer,
    M: readonly [from: number, to: number],
    options?: PlanOptions & { tensorParallel?: number },
  ) => Promise<ModelSweep>;

  /** Compares bits. Tensors of different shapes are an error. */
  diff: (
    x: TensorLike,
    y: TensorLike,
    options?: { format?: FormatName; round?: boolean; places?: number },
  ) => Diff;
  /** How far x is from a reference that may have more bits, such as exactProduct()'s. */
  deviation: (x: TensorLike, reference: TensorLike) => Deviation;
  /** Throws for a value that the format cannot hold, unless `round` is set. */
  encode: (
    values: TensorLike,
    format: FormatName,
    options?: { round?: boolean },
  ) => Tensor & { rounded: number };
  /** The codes' exact values. A scale is passed on, and not applied. */
  decode: (codes: TensorLike) => Tensor<Float32Array<ArrayBuffer>> & { scale?: number };
  /** Scales into the format's range, by default e4m3 or the recipe's, and rounds. Rows run along K. */
  quantize: (
    values: TensorLike,
    format?: FormatName,
    options?: { recipe?: Recipe; tiles?: boolean; scale?: number },
  ) => Quantized;
  /** Codes as 2:4 sparse A, keeping the largest; or as lookup-table B. */
  compress: (operand: TensorLike, form: "sparse" | "lookup") => Stored;
  /** Each element times its scales. */
  dequantize: (operand: TensorLike) => { data: Float64Array<ArrayBuffer>; shape: number[] };
  /** The command's seeded problem has A [M, K] from stream 0, and B [N, K] from stream 1. */
  random: (
    shape: readonly number[],
    options?: { format?: FormatName; seed?: number | bigint; stream?: number },
  ) => Tensor;

  /**
   * The file's name gives its kind, and is "" for a folder. `tensorName`, or :NAME after it, picks a
   * tensor.
   */
  readTensor: (files: Files, fileName: string, tensorName?: string | ReadOptions) => FileTensor;
  /** As the command reads A or B: a checkpoint's tensor with what lies beside it, and others alone. */
  readOperand: (
    files: Files,
    fileName: string,
    tensorName?: string | (ReadOptions & StoredOptions),
  ) => FileOperand;
  /** A checkpoint's tensor as codes, with the scales, positions or tables beside it. */
  readQuantized: (files: Files, tensorName: string, options?: StoredOptions) => Stored;
  /** Those of a safetensors file, or of a folder. */
  tensorNames: (files: Files) => string[];
  writeQuantized: (operand: TensorLike, tensorName: string) => Uint8Array<ArrayBuffer>;
  writeTensor: (tensor: TensorLike, fileName: string) => Uint8Array<ArrayBuffer>;
  writeSafetensors: (tensors: Record<string, TensorLike>) => Uint8Array<ArrayBuffer>;

  preset: (preset: string | CustomPreset) => Preset;
  profiles: () => Promise<Profile[]>;
  tables: () => Promise<TableInfo[]>;
  /** Adds the profiles of a .zst file from `mmaemu tables import`. */
  addTable: (bytes: Bytes) => Promise<TableInfo>;
  backends: () => Backend[];
  /** The size of the module's memory on this thread. */
  memoryBytes: () => number;
}
