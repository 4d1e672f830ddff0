// The settings that dropped operands leave no doubt about. The library decides what they are.
import type { FileOperand, Format, Recipe } from "libmmaemu";

import { formatsOf, mmaemu } from "../library";
import { type GemmCase, type Inputs, settings } from "../link/cases";
import { type Files, holdsBytes } from "./operands";
import { sidesFor } from "./suit";

interface Reading {
  aFormat: Format;
  bFormat: Format;
  recipe?: Recipe;
}

const narrowFormat = (tensor?: FileOperand): Format | undefined =>
  tensor?.format?.startsWith("e") ? tensor.format : undefined;

/** What the command makes of the two with --quantize alone, if either has scales. */
function readingOf(value: GemmCase, { a, b }: Files): Reading {
  const recipe = b?.recipe ?? a?.recipe;
  try {
    if (a && b && recipe) return mmaemu.outline(a, b, { quantize: true });
  } catch {
    // The run shows what is wrong with the pair.
  }
  const stated = formatsOf(value.inputs);
  const bFormat = narrowFormat(b) ?? stated.bFormat;
  return {
    aFormat: narrowFormat(a) ?? (recipe && !holdsBytes(a) ? bFormat : stated.aFormat),
    bFormat,
    recipe,
  };
}

export function evidentSettings(value: GemmCase, { a, b }: Files): Partial<GemmCase> {
  const { aFormat, bFormat, recipe } = readingOf(value, { a, b });
  const changes: Partial<GemmCase> = {
    torchOrder: recipe === "rowwise" && !a?.options?.recipe && !b?.options?.recipe,
  };
  const inputs = (aFormat === bFormat ? bFormat : `${aFormat}x${bFormat}`) as Inputs;
  if (settings.gemm.inputs.options.includes(inputs)) changes.inputs = inputs;
  if (recipe) changes.recipe = recipe;
  else if (a?.rowsAlongK ?? b?.rowsAlongK) changes.recipe = "tensorwise";
  if (a?.positions) changes.compress = "sparse";
  if (b?.tables) changes.compress = "lookup";
  if (recipe ?? changes.compress) Object.assign(changes, sidesFor({ ...value, ...changes }));
  if (b?.rowsAlongK) return { ...changes, transposeB: true };
  const [k, rows, columns] = [a?.shape.at(-1), b?.shape[0], b?.shape[1]];
  if (columns !== undefined && (k === rows) !== (k === columns)) changes.transposeB = k === columns;
  return changes;
}
