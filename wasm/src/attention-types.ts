// What attention takes and returns. Keys are those of the command's JSON, in camelCase.
import type {
  Format,
  FormatName,
  Maturity,
  RunOptions,
  Target,
  Tensor,
  TensorLike,
  Unit,
  Warning,
} from "./types.js";

export type AttentionKernel = "torch" | "fa2" | "fa3" | "fa3-vllm";

/** With no target, the preset is "hopper". A profile stands for its GPU. */
export interface AttentionOptions extends Target, RunOptions {
  /** The build of FlashAttention; by default "torch". */
  kernel?: AttentionKernel;
  /** That of Q, K and V: by default their own if it has up to 16 bits, else bf16. */
  format?: FormatName;
  /** "bhsd" is torch's [..., heads, length, size]; FlashAttention's "bshd" has the length first. */
  layout?: "bhsd" | "bshd";
  /** The last query's own key is the last. */
  causal?: boolean;
  /** The keys that a query sees on each side of its own; -1 is all. */
  window?: readonly [left: number, right: number];
  /** By default 1 / sqrt(head size). */
  scale?: number;
  /** K and V lie in small pages, as in vLLM. */
  paged?: boolean;
  /** These two replace the build's own choices. */
  keyBlock?: number;
  splits?: number;
  /** The GPU's count of SMs, by which "torch" and "fa2" choose the splits. */
  sms?: number;
  /** Refuse where S = 1 would be assumed, and could be wrong. */
  strict?: boolean;
  /** For FP8: a number, or one for each head of K. By default the operand's own `scale`. */
  qDescale?: number | TensorLike;
  kDescale?: number | TensorLike;
  vDescale?: number | TensorLike;
  round?: boolean;
  /** Scale each operand's values into e4m3's range, and make that its descale. */
  quantize?: boolean;
  backend?: string;
  /** These four are not modelled, and so refused. */
  softcap?: 0;
  dropout?: 0;
  alibiSlopes?: never;
  sinks?: never;
}

export interface AttentionConfiguration {
  kernel: AttentionKernel;
  preset: string;
  keyBlock: number;
  splits: number;
}

export interface AttentionPlan extends AttentionConfiguration {
  batch: number;
  heads: number;
  kvHeads: number;
  queries: number;
  keys: number;
  headSize: number;
  format: Format;
  outDtype: Format;
  unit: Unit;
  scale: number;
  /** A causal mask is part of it. */
  window: [left: number, right: number];
  splitsSource: "explicit" | "rule" | "assumed";
  sms: number | null;
  maturity: Maturity;
  evidence: string;
  backend: string;
  /** How decoding and prefill cut contexts of so many tokens: their splits, and their key blocks. */
  contexts: {
    from: number;
    to: number;
    decoding: number;
    prefill: number;
    decodingKeyBlock: number;
    prefillKeyBlock: number;
    differ: boolean;
  }[];
  notes: string[];
  warnings: Warning[];
}

export interface AttentionResult extends Tensor<Uint16Array<ArrayBuffer>> {
  /** Each row's log-sum-exp. */
  lse: Tensor<Float32Array<ArrayBuffer>>;
  plan: AttentionPlan;
  threads: number;
}

/** Each is the root mean square of what a stage adds, over that of exact attention. */
export interface AttentionErrors {
  /** How many were sampled. */
  rows: number;
  quantizing: number;
  scoring: number;
  softmax: number;
  /** Of the weights, to the operands' format. */
  rounding: number;
  accumulating: number;
  casting: number;
  total: number;
}

/** A row as it is after one block of keys. */
export interface AttentionBlock {
  split: number;
  firstKey: number;
  keys: number;
  /** Of the unscaled scores so far. */
  maximum: number;
  /** What all before this block was multiplied by. */
  rescale: number;
  /** Of the weights. */
  sum: number;
  /** In the traced column. `exact` adds the same products, in doubles. */
  accumulator: number;
  exact: number;
  /** Between those two, over all columns. */
  error: number;
}

export interface AttentionTrace {
  /** In the order in which they run. */
  blocks: AttentionBlock[];
  lse: number;
  value: number;
  /** That of exact attention. */
  exact: number;
}

export interface AttentionIdentification {
  verdict: "exact" | "plausible" | "inconclusive" | "wrong";
  configurations: number;
  matches: AttentionConfiguration[];
  /** This and the next five are for an output that has no match. */
  nearest: AttentionConfiguration | null;
  mismatches: number;
  /** Against exact attention. */
  error: number;
  nearestError: number;
  /** If it errs more than a right kernel's can. The cause is empty unless one is found. */
  worstRow: number | null;
  cause: string;
  /** Values of the output that its format could not hold. */
  rounded: number;
  report: { label: string; text: string }[];
}

type Operands = [q: TensorLike, k: TensorLike, v: TensorLike];

/** Each operand is [..., heads, length, size], or [length, size]. K and V can have fewer heads. */
export interface AttentionCalls {
  attention: (...call: [...Operands, options?: AttentionOptions]) => Promise<AttentionResult>;
  /** The plan for operands of these shapes. It rejects as attention() would. */
  explainAttention: (
    q: readonly number[] | Pick<Tensor, "shape">,
    k: readonly number[] | Pick<Tensor, "shape">,
    options?: AttentionOptions,
  ) => Promise<AttentionPlan>;
  /** This and the next two run on the calling thread. */
  attentionErrors: (...call: [...Operands, options?: AttentionOptions]) => Promise<AttentionErrors>;
  /** The running sums of one output. Rows are counted by batch, head and query. */
  traceAttention: (
    ...call: [
      ...Operands,
      place: readonly [row: number, column: number],
      options?: AttentionOptions,
    ]
  ) => Promise<AttentionTrace>;
  /** Each of a target, kernel, key block and splits narrows the search. */
  identifyAttention: (
    ...call: [...Operands, out: TensorLike, options?: AttentionOptions]
  ) => Promise<AttentionIdentification>;
}
