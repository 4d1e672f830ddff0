// What follows from the settings as given and from the files. No element of an operand is read.
import type { Format, GemmOptions, Mmaemu, OperandFormats, Recipe, TensorInput } from "libmmaemu";

import { formatsOf, mmaemu } from "../library";
import type { GemmCase } from "../link/cases";
import { count } from "../parts/text";
import {
  type Files,
  holdsBytes,
  mostOperandElements,
  type OperandName,
  operandNames,
} from "./operands";
import { scaleKeys, type Side } from "./options";

type Outline = ReturnType<Mmaemu["outline"]>;
export type Conversion = Exclude<GemmCase["convert"], "auto">;

export interface Setup extends Omit<GemmCase, "inputs" | "convert" | "recipe"> {
  aFormat: Format;
  bFormat: Format;
  convert: Conversion;
  recipe: Recipe;
  /** Missing if the operands are refused, or not all there. */
  shape?: { M: number; N: number; K: number };
  /** Which operands get their scales from quantising. */
  quantized: Record<OperandName, boolean>;
  /** The formats whose codes a file's integers are taken to be. */
  rawFormats: Partial<Record<OperandName, Format>>;
  /** How the operands become codes. They say no more than the user did, as a command would. */
  options: GemmOptions;
  /** For each side that reads the operands otherwise, as an MI300X quantises to e4m3fnuz. */
  readings: Partial<Record<Side, Reading>>;
}

export type Reading = Pick<Setup, "aFormat" | "bFormat" | "tf32Rounding">;

export const onSide = <Own extends Setup>(setup: Own, side: Side): Own => ({
  ...setup,
  ...setup.readings[side],
});

const mostOutputs = 2 ** 24;

function checkSize({ M, N, K }: Pick<Outline, "M" | "N" | "K">): void {
  if (M * N > mostOutputs || Math.max(M, N) * K > mostOperandElements) {
    throw new Error(
      `${count(M)} × ${count(N)} × ${count(K)} is past this page's limits of 2^24 outputs and 2^26 elements to an operand. The command has none.`,
    );
  }
}

/** The files, or blanks of the seeded sizes, whose memory is never touched. */
export function outlinedOperands(
  { m, n, k }: Pick<GemmCase, "m" | "n" | "k">,
  { a, b }: Files,
): [TensorInput, TensorInput] {
  if (a && b) return [a, b];
  checkSize({ M: m, N: n, K: k });
  const blank = (rows: number) => ({ data: new Float32Array(rows * k), shape: [rows, k] });
  return [blank(m), blank(n)];
}

const chosenFormat = ({ inputs }: GemmCase, name: OperandName): Format | undefined =>
  inputs === "auto" ? undefined : formatsOf(inputs)[`${name}Format`];

/** Bytes may as well be values for e4m3, so a box says whether they are its codes. */
export const asksOfBytes = (value: GemmCase, files: Files, name: OperandName): boolean =>
  holdsBytes(files[name]) && (chosenFormat(value, name) ?? "e4m3") === "e4m3";

function statedFormats(value: GemmCase, files: Files): OperandFormats {
  const stated = (name: OperandName): Format | undefined => {
    if (!asksOfBytes(value, files, name)) return chosenFormat(value, name);
    return value[`${name}Codes`] ? "e4m3" : undefined;
  };
  return { aFormat: stated("a"), bFormat: stated("b") };
}

/** Whether B is [N, K], if its scales or its shape tell. */
export function evidentOrientation({ a, b }: Files): boolean | undefined {
  if (b?.rowsAlongK) return true;
  const [k, rows, columns] = [a?.shape.at(-1), b?.shape[0], b?.shape[1]];
  return columns !== undefined && (k === rows) !== (k === columns) ? k === columns : undefined;
}

/** A scale of 1 for an operand that has none says nothing, and would replace its rows' scales. */
function givenScales(value: GemmCase, files: Files, convert: Conversion): GemmOptions {
  if (convert === "quantize" && value.data === "seed") return {};
  const given = operandNames.filter((name) => {
    const scale = value[scaleKeys[name]];
    return scale !== "auto" && scale !== (files[name]?.scale ?? 1);
  });
  return Object.fromEntries(given.map((name) => [scaleKeys[name], value[scaleKeys[name]]]));
}

function optionsFor(value: GemmCase, files: Files, convert: Conversion): GemmOptions {
  const { data, recipe, compress, inputs, tf32Rounding } = value;
  const goesUnsaid = recipe === "tensorwise" && !files.a?.recipe && !files.b?.recipe;
  return {
    transposeB: data === "seed" || (evidentOrientation(files) ?? value.transposeB),
    ...statedFormats(value, files),
    ...(inputs === "tf32" && tf32Rounding !== "auto" && { tf32Rounding }),
    quantize: convert === "quantize",
    round: convert === "round",
    ...givenScales(value, files, convert),
    ...(recipe !== "auto" && !goesUnsaid && { recipe }),
    prune: compress === "sparse" && !files.a?.positions,
    lookupB: compress === "lookup" && !files.b?.tables,
  };
}

/** Throws if the library refuses the operands, whatever they would run on. */
export function outlineOf(value: GemmCase, files: Files, options: GemmOptions): Outline {
  const { bias, c } = files;
  const outline = mmaemu.outline(...outlinedOperands(value, files), { ...options, bias, c });
  checkSize(outline);
  return outline;
}

function attempt(...call: Parameters<typeof outlineOf>): Outline | undefined {
  try {
    return outlineOf(...call);
  } catch {
    return undefined;
  }
}

/** Files are taken as the command takes them with no option, and quantised only if they must be. */
function conversionFor(value: GemmCase, files: Files): Conversion {
  if (value.convert !== "auto") return value.convert;
  // Only formats of up to 8 bits are so narrow that they need a scale.
  if (value.inputs !== "auto" && !value.inputs.startsWith("e")) return "round";
  const { a, b } = files;
  const unscaled: GemmCase = { ...value, scaleA: "auto", scaleB: "auto" };
  const outlineWith = (convert: Conversion) =>
    a && b && attempt(value, { a, b }, optionsFor(unscaled, files, convert));
  const [plain, quantizing] = [outlineWith("exact"), outlineWith("quantize")];
  if (!plain || !quantizing) return plain ? "exact" : "quantize";
  const isWide = plain.aFormat === "fp16" || plain.aFormat === "bf16";
  if (isWide && plain.aFormat === plain.bFormat && plain.recipe === "tensorwise") return "exact";
  const isCheckpoint = a?.rowsAlongK ?? b?.rowsAlongK;
  const isReady = (name: OperandName): boolean =>
    !quantizing[name].quantized ||
    (!isCheckpoint &&
      plain.recipe === "tensorwise" &&
      !!files[name]?.heldBy?.includes(plain[name].format));
  return operandNames.every(isReady) ? "exact" : "quantize";
}

/** Where the library refuses the case, or a file is missing, it is the best that can be said. */
export function setupOf(value: GemmCase, files: Files): Setup {
  const convert = conversionFor(value, files);
  const options = optionsFor(value, files, convert);
  const { a, b } = files;
  const isOutlined = value.data === "seed" || (a && b);
  const outline = isOutlined ? attempt(value, { a, b }, options) : undefined;
  const formatOf = (name: OperandName): Format =>
    outline?.[name].format ?? chosenFormat(value, name) ?? "e4m3";
  const isQuantized = (name: OperandName): boolean =>
    outline?.[name].quantized ?? convert === "quantize";
  const rawFormatOf = (name: OperandName) => (outline?.[name].rawBits ? formatOf(name) : undefined);
  return {
    ...value,
    shape: outline && { M: outline.M, N: outline.N, K: outline.K },
    aFormat: formatOf("a"),
    bFormat: formatOf("b"),
    convert,
    recipe: outline?.recipe ?? (value.recipe === "auto" ? "tensorwise" : value.recipe),
    compress: value.compress === "none" ? storedCompression(files) : value.compress,
    transposeB: options.transposeB ?? false,
    quantized: { a: isQuantized("a"), b: isQuantized("b") },
    rawFormats: { a: rawFormatOf("a"), b: rawFormatOf("b") },
    options,
    readings: {},
  };
}

export function storedCompression({ a, b }: Files): GemmCase["compress"] {
  if (b?.tables) return "lookup";
  return a?.positions ? "sparse" : "none";
}
