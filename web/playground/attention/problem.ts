// The view's seeded operands, and each side's options.
import type { AttentionOptions, Tensor } from "libmmaemu";

import { codesOf, mmaemu, nearestCodes, valuesOf } from "../library";
import { type AttentionCase, attentionQueries } from "../link/cases";

export const sides = ["x", "y"] as const;
export type Side = (typeof sides)[number];
export type Operands = [q: Tensor, k: Tensor, v: Tensor];

export function optionsOf(value: AttentionCase, side: Side): AttentionOptions {
  const splits = value[`${side}Splits`];
  return {
    kernel: value[`${side}Kernel`],
    gpu: value[`${side}Gpu`],
    splits: splits === "auto" ? undefined : splits,
  };
}

/** Those of the command's --random and --v-mean. A shorter context is the start of a longer one. */
export function seededOperands(value: AttentionCase): Operands {
  const { inputs: format, keys, seed, mean } = value;
  const seeded = (rows: number, stream: number): Tensor =>
    mmaemu.random([rows, Number(value.size)], { format, seed, stream });
  const v = seeded(keys, 2);
  const codes = codesOf(v);
  const everyCode = Array.from({ length: 256 ** codes.BYTES_PER_ELEMENT }, (_, code) => code);
  const shifted = nearestCodes(
    valuesOf(everyCode, format).map((each) => (mean === 0 ? each : each + mean)),
    format,
  );
  for (let i = 0; i < codes.length; ++i) codes[i] = shifted[codes[i] ?? 0] ?? 0;
  return [seeded(attentionQueries, 0), seeded(keys, 1), v];
}

export function withKeys([q, k, v]: Operands, keys: number): Operands {
  const size = q.shape[1] ?? 0;
  const start = (whole: Tensor): Tensor => ({
    ...whole,
    data: whole.data.subarray(0, keys * size),
    shape: [keys, size],
  });
  return [q, start(k), start(v)];
}
