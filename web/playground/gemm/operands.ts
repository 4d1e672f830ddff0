// A run's operands, in the worker.
import type { FileTensor, Format, Tensor, TensorInput } from "libmmaemu";

import { codesOf, mmaemu, tensorOf } from "../library";
import type { GemmCase } from "../link/cases";

export interface Operand {
  /** As generated or read. */
  given: TensorInput;
  codes: Tensor;
  scale?: number;
  /** How many values rounding changed. */
  rounded: number;
}

export function seeded(value: GemmCase, rows: number, stream: number, format: Format): Tensor {
  const { k, seed, convert } = value;
  return mmaemu.random([rows, k], { format: convert === "exact" ? format : "fp32", seed, stream });
}

/** Raw bit patterns are taken as codes of `format`, as the command takes them. */
export function fromFile({ data, shape, format: own }: FileTensor, format: Format): TensorInput {
  const isRaw = !own && data.BYTES_PER_ELEMENT <= 2;
  return { data, shape, format: isRaw ? format : own };
}

export function convert(given: TensorInput, format: Format, how: GemmCase["convert"]): Operand {
  if (how === "quantize") {
    const { scale, ...codes } = mmaemu.quantize(given, format);
    return { given, codes, scale, rounded: 0 };
  }
  const { rounded, ...codes } = mmaemu.encode(given, format, { round: how === "round" });
  return { given, codes, rounded };
}

/** Rows of A, or columns of B, cut to their first `k` elements: [count, k]. */
export function lines(
  codes: Tensor,
  isColumns: boolean,
  first: number,
  count: number,
  k: number,
): Tensor {
  const all = codesOf(codes);
  const width = codes.shape.at(-1) ?? 1;
  const [across, along] = isColumns ? [1, width] : [width, 1];
  const picked = new Uint32Array(count * k).map(
    (_, index) => all[(first + Math.floor(index / k)) * across + (index % k) * along] ?? 0,
  );
  return { ...tensorOf(picked, codes.format), shape: [count, k] };
}
