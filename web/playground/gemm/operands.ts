// A run's operands.
import type { FileOperand, Format, Stored, Tensor } from "libmmaemu";

import { codesOf, tensorOf } from "../library";

export const operandNames = ["a", "b"] as const;
export type OperandName = (typeof operandNames)[number];

export const isOperand = (name: string): name is OperandName => name === "a" || name === "b";

/** A checkpoint's tensor comes with its scales. */
export interface Operand extends FileOperand {
  /** The FP8 formats that hold each of its values exactly. */
  heldBy?: Format[];
}

/** Seeded data has no A or B here. */
export type Files = Partial<Record<OperandName | "bias" | "c", Operand>>;

/** Those that were dropped, or else those that a file of saved operands brings. */
export const storedExtras = ({ a, b, bias, c }: Files): Pick<Files, "bias" | "c"> => ({
  bias: bias ?? b?.options?.bias ?? a?.options?.bias,
  c: c ?? b?.options?.c ?? a?.options?.c,
});

export const mostOperandElements = 2 ** 26;

/** Integers of 8 bits, which could be values or codes. */
export const holdsBytes = (tensor?: FileOperand): boolean =>
  tensor?.data.BYTES_PER_ELEMENT === 1 && !tensor.format && !tensor.tables;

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
