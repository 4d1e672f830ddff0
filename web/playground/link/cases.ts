// Every setting of every view, as the user gave it. Nothing that the page derives is stored here.
// These keys and their meanings are version 1 of the link format, which is released: add a setting
// with an initial value that changes nothing.
import { type Codec, flag, given, integer, list, matching, oneOf, orAuto, scale } from "./codecs";

export const mostRowLength = 4096;
export const mostProducts = 32768;
export const attentionQueries = 4;
const mostKeys = 2 ** 18;

const largestDimension = 2 ** 31 - 1;
const fp8Inputs = ["e4m3", "e5m2", "e4m3xe5m2", "e5m2xe4m3"] as const;
const fnuzInputs = ["e4m3fnuz", "e5m2fnuz", "e4m3fnuzxe5m2fnuz", "e5m2fnuzxe4m3fnuz"] as const;
const wideInputs = [...fp8Inputs, "fp16", "bf16", "tf32", ...fnuzInputs] as const;
const recipes = [
  "tensorwise",
  "rowwise",
  "rowwise-swapped",
  "blockwise",
  "blockwise-cutlass",
  "mx",
  "nvfp4",
  "mxf4",
  "mxf4-16",
] as const;
/** 0 is the preset's own interval. */
const restart = integer(0, 2 ** 20, 0);
const nvidiaOutputs = ["fp32", "bf16", "fp16", "e4m3", "e5m2"] as const;
const outputs = [...nvidiaOutputs, "e4m3fnuz", "e5m2fnuz"] as const;
export const fileNames = ["a", "b", "bias", "c", "result"] as const;
const gemmInputs = [...wideInputs, "e3m2", "e2m3", "e2m1", "e4m3xe2m1"] as const;
const label = matching(/^[^\0]{0,1024}$/, "Give a name of up to 1024 characters.", "");
/** Tells one dropped file from another of its name, for as long as the page is open. */
const drop = matching(/^\w{0,16}$/, "Give up to 16 letters and digits.", "");
export const labelAnswer = oneOf(["unsaid", "yes", "no"], "unsaid");
/** Whether the first row, and the first column, of a text file hold labels. */
const labels = list(labelAnswer, 2, 2, [labelAnswer.initial, labelAnswer.initial]);
const target = /^(profile|gpu|preset)\.[\w.-]{1,64}$/;
const targetAdvice = "Give profile.NAME, gpu.NAME or preset.NAME.";
const gpuName = (initial: string): Codec<string> =>
  matching(/^[\w.-]{1,64}$/, "Give a GPU's name.", initial);
/** 1 is what a long prefill gets. */
const keySplits: Codec<number | "auto"> = { ...orAuto(integer(1, 256, 1)), initial: 1 };
const kernels = ["torch", "fa2", "fa3", "fa3-vllm"] as const;
export const splitHelp =
  "auto looks the split up; where it is unknown, predict takes the likeliest and assume takes S = 1; or give it, as 1, 4,contiguous or, in 16 bits, 4,contiguous,narrow";
export const splitSuggestions = [
  "auto",
  "predict",
  "assume",
  "1",
  "4,contiguous",
  "4,serial",
  "4,pairwise",
];
const splitk = (initial: string): Codec<string> =>
  matching(
    /^(auto|predict|assume|1|\d{1,4}, ?(serial|pairwise|contiguous)(, ?(wide|narrow|in-place))?)$/,
    "Give auto, predict, assume, 1, or a count and a scheme, such as 4,contiguous.",
    initial,
  );

export const customSettings = {
  block: integer(1, 256, 32),
  term: integer(1, 40, 18),
  result: integer(1, 23, 18),
  floor: integer(-300, 300, -132),
  late: flag(false),
  chunk: integer(2, mostProducts, 128),
};

export const settings = {
  instruction: {
    inputs: oneOf(wideInputs, "e4m3"),
    a: list(given, 1, mostRowLength, [given.initial]),
    b: list(given, 1, mostRowLength, [given.initial]),
    c: given,
    repeat: integer(1, mostProducts, 1),
    /** One chain from c, or one output of a GEMM, which has a scale and a cast in place of c. */
    sum: oneOf(["chain", "fast", "slow"], "chain"),
    accumulator: oneOf(["fp32", "fp16"], "fp32"),
    out: oneOf(outputs, "fp32"),
    scale,
    show: list(matching(/^\w{1,64}$/, "Give presets' names.", ""), 3, 6, [
      "ada",
      "hopper",
      "blackwell_native",
    ]),
    /** The product from which the diagrams start. */
    at: integer(0, mostProducts - 1, 0),
    ...customSettings,
  },
  gemm: {
    data: oneOf(["seed", "files"], "seed"),
    m: integer(1, 65536, 128),
    n: integer(1, 65536, 256),
    k: integer(1, 2 ** 20, 4096),
    seed: integer(0, Number.MAX_SAFE_INTEGER, 0),
    aFile: label,
    /** Empty for the file's likeliest. */
    aTensor: label,
    bFile: label,
    bTensor: label,
    /** It counts only where B's shape cannot tell. */
    transposeB: flag(false),
    inputs: oneOf(["auto", ...gemmInputs], "auto"),
    convert: oneOf(["auto", "quantize", "round", "exact"], "auto"),
    scaleA: orAuto(scale),
    scaleB: orAuto(scale),
    out: oneOf(outputs, "bf16"),
    x: orAuto(matching(target, targetAdvice, "")),
    xFast: flag(true),
    xSplit: splitk("assume"),
    y: orAuto(matching(new RegExp(`${target.source}|^exact$`), targetAdvice, "")),
    yFast: flag(true),
    ySplit: splitk("assume"),
    /** The output that is opened; -1 for none. */
    row: integer(-1, largestDimension, -1),
    column: integer(-1, largestDimension, -1),
    recipe: oneOf(["auto", ...recipes], "auto"),
    compress: oneOf(["none", "sparse", "lookup"], "none"),
    xRestart: restart,
    yRestart: restart,
    biasFile: label,
    biasTensor: label,
    /** Where the accumulators start. */
    cFile: label,
    cTensor: label,
    /** A GPU's output, to identify. */
    resultFile: label,
    resultTensor: label,
    /** Whether a file's bytes are said to be codes of e4m3. Any other format says so itself. */
    aCodes: flag(true),
    bCodes: flag(true),
    aLabels: labels,
    bLabels: labels,
    biasLabels: labels,
    cLabels: labels,
    resultLabels: labels,
    tf32Rounding: oneOf(["auto", "away", "even", "cut"], "auto"),
    aDrop: drop,
    bDrop: drop,
    biasDrop: drop,
    cDrop: drop,
    resultDrop: drop,
    /** The contract of the kernel that gave that output. */
    resultGpu: gpuName("any"),
    resultMode: oneOf(["any", "fast", "slow"], "any"),
    ...customSettings,
  },
  splitk: {
    profile: matching(/^[\w.-]{1,64}$/, "Give a profile's name.", "ada"),
    m: integer(1, largestDimension, 16),
    n: integer(1, largestDimension, 256),
    k: integer(1, largestDimension, 4096),
    inputs: oneOf(fp8Inputs, "e4m3"),
    out: oneOf(nvidiaOutputs, "bf16"),
    fast: flag(true),
    splitk: splitk("auto"),
    strict: flag(false),
    /** The last M of the map. */
    to: integer(2, 65536, 4096),
    /** Which of the layers with this N and K was chosen. */
    layer: label,
    /** For a dropped config.json. */
    tensorParallel: integer(1, 1024, 1),
  },
  attention: {
    inputs: oneOf(["e4m3", "bf16", "fp16"], "e4m3"),
    size: oneOf(["64", "96", "128", "192", "256"], "128"),
    /** The longest context. */
    keys: integer(2, mostKeys, 65536),
    /** Of V. */
    mean: scale,
    seed: integer(0, Number.MAX_SAFE_INTEGER, 0),
    xKernel: oneOf(kernels, "fa3"),
    xGpu: gpuName("h100-sxm"),
    xSplits: keySplits,
    yKernel: oneOf(kernels, "fa3-vllm"),
    yGpu: gpuName("h100-sxm"),
    ySplits: keySplits,
    /** The context whose row is opened; 0 for none. */
    at: integer(0, mostKeys, 0),
    row: integer(0, attentionQueries - 1, 0),
    column: integer(0, 255, 0),
  },
};

type ValuesOf<Codecs> = {
  [Key in keyof Codecs]: Codecs[Key] extends Codec<infer Value> ? Value : never;
};

export type View = keyof typeof settings;
export const views = Object.keys(settings) as View[];
export type Cases = { [Name in View]: ValuesOf<(typeof settings)[Name]> };
export type InstructionCase = Cases["instruction"];
export type GemmCase = Cases["gemm"];
export type SplitCase = Cases["splitk"];
export type AttentionCase = Cases["attention"];
export type Custom = ValuesOf<typeof customSettings>;
export type Inputs = (typeof gemmInputs)[number];
export type FileName = (typeof fileNames)[number];

export interface ViewProps<Case> {
  value: Case;
  change: (changes: Partial<Case>) => void;
}

export function codecsOf(view: View): [string, Codec<unknown>][] {
  return Object.entries<Codec<unknown>>(settings[view]);
}

export function initialCase<Name extends View>(view: Name): Cases[Name] {
  return Object.fromEntries(
    codecsOf(view).map(([key, codec]) => [key, codec.initial]),
  ) as Cases[Name];
}
