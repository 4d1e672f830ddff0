// A run's operands, in the worker.
import type { FileTensor, Format, Stored, Tensor, TensorInput } from "libmmaemu";

import { codesOf, formatsOf, mmaemu, tensorOf } from "../library";
import type { GemmCase } from "../link/cases";
import { isTransposed, type OperandName } from "./options";

/** A checkpoint's tensor comes with its scales. */
export type Files = Partial<Record<OperandName | "bias" | "c", FileTensor | Stored>>;

export interface Operand {
  /** As generated or read. */
  given: TensorInput;
  /** With their scales. */
  codes: TensorInput;
  /** Whether the codes are [K, N]. */
  isColumns: boolean;
  /** How many values rounding changed. */
  rounded: number;
}

function seeded(value: GemmCase, rows: number, stream: number, format: Format): Tensor {
  const { k, seed, convert } = value;
  return mmaemu.random([rows, k], { format: convert === "exact" ? format : "fp32", seed, stream });
}

/** Raw bit patterns are taken as codes of `format`, as the command takes them. */
function fromFile({ data, shape, format: own }: FileTensor, format: Format): TensorInput {
  const isRaw = !own && data.BYTES_PER_ELEMENT <= 2;
  return { data, shape, format: isRaw ? format : own };
}

export function givenOperand(value: GemmCase, files: Files, name: OperandName): TensorInput {
  const file = files[name];
  const format = formatsOf(value.inputs)[`${name}Format`];
  if (!file)
    return name === "a" ? seeded(value, value.m, 0, format) : seeded(value, value.n, 1, format);
  // The page has a field for the one scale.
  return "notes" in file ? fromFile(file, format) : { ...file, scale: undefined };
}

function transposed({ data, shape: [rows = 1, columns = 1], format }: TensorInput): TensorInput {
  const elements = data as Float64Array;
  const turned = elements.map(
    (_, index) => elements[(index % rows) * columns + Math.floor(index / rows)] ?? 0,
  );
  return { data: turned, shape: [columns, rows], format };
}

function convert(value: GemmCase, name: OperandName, values: TensorInput): [TensorInput, number] {
  const { recipe } = value;
  const format = formatsOf(value.inputs)[`${name}Format`];
  if (values.recipe ?? values.positions ?? values.tables) return [values, 0];
  if (value.convert === "quantize") {
    const tiles = name === "b" && recipe.startsWith("blockwise");
    return [mmaemu.quantize(values, format, { recipe, tiles }), 0];
  }
  if (recipe !== "tensorwise")
    throw new Error(`The scales of ${recipe} come from a checkpoint, or from Values “Quantise”.`);
  const { rounded, ...codes } = mmaemu.encode(values, format, { round: value.convert === "round" });
  return [codes, rounded];
}

export function prepare(value: GemmCase, files: Files, name: OperandName): Operand {
  const given = givenOperand(value, files, name);
  const isColumns = name === "b" && !isTransposed(value) && given.shape.length > 1;
  const form = name === "a" ? "sparse" : "lookup";
  const compresses = value.compress === form && !given.positions && !given.tables;
  // Scales and tables run along the rows.
  const turns = isColumns && (value.recipe !== "tensorwise" || compresses);
  const [codes, rounded] = convert(value, name, turns ? transposed(given) : given);
  return {
    given,
    codes: compresses ? mmaemu.compress(codes, form) : codes,
    isColumns: isColumns && !turns,
    rounded,
  };
}

/** The first rows of A, or columns of B, cut to their first `k` elements: [count, k]. */
export function firstLines(operand: Operand, count: number, k: number): Tensor {
  const codes = operand.codes as Tensor;
  const all = codesOf(codes);
  const width = codes.shape.at(-1) ?? 1;
  const [across, along] = operand.isColumns ? [1, width] : [width, 1];
  const picked = new Uint32Array(count * k).map(
    (_, index) => all[Math.floor(index / k) * across + (index % k) * along] ?? 0,
  );
  return { ...tensorOf(picked, codes.format), shape: [count, k] };
}
