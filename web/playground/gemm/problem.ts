// The library's refusals, in the words of the page's controls.
import { type Controls, messageOf } from "../parts/text";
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
  round: () => "Values “Round”",
  quantize: () => "Values “Quantise”",
  recipe: (recipe) => `Recipe “${String(recipe)}”`,
  splitk: (split) => `Split-K “${String(split)}”`,
  fast: () => "“Fast accumulation”",
  preset: (name) => (name === undefined ? "a preset" : `the preset ${String(name)}`),
  header: (has) => `“Labels in the first row: ${has ? "Yes" : "No"}”`,
  index: (has) => `“Labels in the first column: ${has ? "Yes" : "No"}”`,
};

/** The reasons that name an argument or an option themselves. */
const namings: [RegExp, string | ((...found: string[]) => string)][] = [
  [
    /^K differs: a.* is (\[.*\]), so K = (\d+), but b.* is (\[.*\]), read as (\[.*?\]), so K = \d+/,
    "A is $1 and B is $3, which is not $4 with K = $2",
  ],
  [
    /^quantize finds the scale of ([ab]), so \w+ cannot/,
    (_, name) => `Values “Quantise” finds the scale of ${name.toUpperCase()}, so its own cannot`,
  ],
  [/^out is/, "The output is"],
];

export function inPageWords(error: unknown): string {
  return namings.reduce(
    (text, [naming, words]) => text.replace(naming, words as string),
    messageOf(error, controls),
  );
}

/** The library names a tensor before what is wrong with it. `hasZones` is whether A and B are files. */
export function problemOf(error: unknown, part: Part, hasZones: boolean): RunProblem {
  const [, name = "", message = ""] = /^(?:(a|b|bias|c): )?(.*)/s.exec(inPageWords(error)) ?? [];
  return { part: isOperand(name) && hasZones ? name : part, message };
}
