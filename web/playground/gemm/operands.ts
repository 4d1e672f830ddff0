// A run's operands, in the worker.
import type { FileOperand, Format, Stored, Tensor, TensorInput } from "libmmaemu";

import { codesOf, formatsOf, mmaemu, tensorOf } from "../library";
import type { GemmCase } from "../link/cases";
import type { OperandName } from "./options";

/** A checkpoint's tensor comes with its scales. */
export type Files = Partial<Record<OperandName | "bias" | "c", FileOperand>>;

/** Integers of 8 bits, which could be values or codes. */
export const holdsBytes = (tensor?: FileOperand): boolean =>
  tensor?.data.BYTES_PER_ELEMENT === 1 && !tensor.format && !tensor.tables;

function seeded(value: GemmCase, rows: number, stream: number, format: Format): Tensor {
  const { k, seed, convert } = value;
  return mmaemu.random([rows, k], { format: convert === "exact" ? format : "fp32", seed, stream });
}

export function givenOperand(value: GemmCase, files: Files, name: OperandName): TensorInput {
  const file = files[name];
  const format = formatsOf(value.inputs)[`${name}Format`];
  if (!file)
    return name === "a" ? seeded(value, value.m, 0, format) : seeded(value, value.n, 1, format);
  // The page has fields for the one scale, the recipe, the bias and the starting accumulator.
  return { ...file, scale: undefined, options: { scaleResult: file.options?.scaleResult } };
}

/** The first rows of a prepared operand, cut to their first `k` elements: [count, k]. */
export function firstLines(operand: Stored, count: number, k: number): Tensor {
  const codes = operand as Tensor;
  const all = codesOf(codes);
  const width = codes.shape.at(-1) ?? 1;
  const picked = new Uint32Array(count * k).map(
    (_, index) => all[Math.floor(index / k) * width + (index % k)] ?? 0,
  );
  return { ...tensorOf(picked, codes.format), shape: [count, k] };
}
