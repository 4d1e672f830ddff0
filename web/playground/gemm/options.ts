// A case's settings as the library's options.
import type { GemmOptions, OperandFormats, ReadOptions } from "libmmaemu";

import { formatsOf, targetOf } from "../library";
import type { GemmCase } from "../link/cases";
import { presetTitle } from "../parts/text";

export const sides = ["x", "y"] as const;
export type Side = (typeof sides)[number];
export type OperandName = "a" | "b";
export type FileName = OperandName | "bias" | "c" | "result";

/** With one scale for each operand, and no compression. */
export const isPlain = ({ recipe, compress }: GemmCase): boolean =>
  recipe === "tensorwise" && compress === "none";

/** Nothing for a file's own row-wise scales, since a named recipe fixes their order. */
export const namedRecipe = ({ recipe, data, torchOrder }: GemmCase): GemmOptions["recipe"] =>
  recipe === "rowwise" && data === "files" && torchOrder ? undefined : recipe;

export function recipeOptions(value: GemmCase): GemmOptions {
  if (isPlain(value)) return {};
  const { compress } = value;
  return {
    recipe: namedRecipe(value),
    prune: compress === "sparse",
    lookupB: compress === "lookup",
  };
}

const answers = { unsaid: undefined, yes: true, no: false };

export const textOptions = ({ header, index }: GemmCase): ReadOptions => ({
  header: answers[header],
  index: answers[index],
});

/** e4m3 is what Inputs starts as, so it says nothing of a file's bytes until the box is ticked. */
export function statedFormats(value: GemmCase): OperandFormats {
  const { aFormat, bFormat } = formatsOf(value.inputs);
  const stated = (format: string, areCodes: boolean): string | undefined =>
    value.data === "files" && format === "e4m3" && !areCodes ? undefined : format;
  return { aFormat: stated(aFormat, value.aCodes), bFormat: stated(bFormat, value.bCodes) };
}

export const tf32Options = ({ inputs, tf32Rounding }: GemmCase): GemmOptions =>
  inputs === "tf32" ? { tf32Rounding } : {};

/** Those that are not the exact product. */
export const gpuSides = (value: GemmCase): Side[] =>
  sides.filter((side) => value[side] !== "exact");

/** What a side's GPU does. */
export function sideOptions(value: GemmCase, side: Side): GemmOptions {
  return {
    ...targetOf(value[side], value),
    fast: value[`${side}Fast`],
    splitk: value[`${side}Split`] as GemmOptions["splitk"],
    outDtype: value.out,
    ...(value[`${side}Restart`] > 0 &&
      !value[`${side}Fast`] && { restart: value[`${side}Restart`] }),
  };
}

/** Quantising finds the scales itself, but leaves a file of FP8 codes as it is. */
export function givenScales({ data, convert, scaleA, scaleB }: GemmCase): GemmOptions {
  if (convert === "quantize" && data === "seed") return {};
  return { ...(scaleA !== 1 && { scaleA }), ...(scaleB !== 1 && { scaleB }) };
}

export const isTransposed = ({ data, transposeB }: GemmCase): boolean =>
  data === "seed" || transposeB;

/** How the operands, as generated or read, become codes. */
export function operandOptions(value: GemmCase): GemmOptions {
  return {
    transposeB: isTransposed(value),
    ...statedFormats(value),
    ...tf32Options(value),
    quantize: value.convert === "quantize",
    round: value.convert === "round",
    ...givenScales(value),
    ...recipeOptions(value),
  };
}

export function targetTitle(choice: string): string {
  if (choice === "exact") return "Exact product";
  const [, kind, name = ""] = /^(\w+)\.(.*)/.exec(choice) ?? [];
  if (kind === "gpu") return name.toUpperCase();
  return kind === "preset" ? presetTitle(name) : `Profile ${name}`;
}
