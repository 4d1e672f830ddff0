// The library's refusals, in the words of the page's controls.
import { type Controls, isFailure, messageOf } from "../parts/text";
import { isOperand } from "./operands";

/** The part of the form at which a problem is shown. */
export type Part = "data" | "x" | "y" | "a" | "b" | Suspect;
export type Suspect =
  "bias" | "c" | "scaleA" | "scaleB" | "compress" | "recipe" | "inputs" | "convert";

export interface RunProblem {
  part: Part;
  message: string;
}

const formatControl: Controls[string] = (format) => {
  if (format === "e4m3") return "the box above or Inputs “e4m3”";
  return format === undefined ? "Inputs" : `Inputs “${String(format)}”`;
};

const controls: Controls = {
  aFormat: formatControl,
  bFormat: formatControl,
  outDtype: () => "Output",
  round: () => "Values “Round”",
  quantize: () => "Values “Quantise”",
  recipe: (recipe) => `Recipe “${String(recipe)}”`,
  splitk: (split) => `Split-K “${String(split)}”`,
  fast: () => "“Fast accumulation”",
  preset: (name) => (name === undefined ? "a preset" : `the preset ${String(name)}`),
  header: (has) => `“Labels in the first row: ${has ? "Yes" : "No"}”`,
  index: (has) => `“Labels in the first column: ${has ? "Yes" : "No"}”`,
};

/** For a place that shows what the error is about, or else with its subject. */
export const inPageWords = (error: unknown, words: "reason" | "detail" = "reason"): string =>
  messageOf(error, controls, words);

/** `hasZones` is whether A and B are files. */
export function problemOf(error: unknown, part: Part, hasZones: boolean): RunProblem {
  const subject = isFailure(error) ? error.subject.toLowerCase() : "";
  return {
    part: isOperand(subject) && hasZones ? subject : part,
    message: inPageWords(error, "detail"),
  };
}
