// Settings that suit a recipe, so that choosing one gives a result and not a refusal.
import { mmaemu } from "../library";
import type { GemmCase } from "../link/cases";

const infoOf = ({ recipe }: GemmCase) => mmaemu.recipes.find(({ name }) => name === recipe);

/** Keeps a side that has the instructions. Profiles stand for torch 2.7, which has few of them. */
export function sidesFor(value: GemmCase): Partial<GemmCase> {
  const { block = 0, scaleFormat } = infoOf(value) ?? {};
  const able = (presets: string[], x: string, y: string): Partial<GemmCase> => {
    const keeps = (choice: string): boolean => {
      const preset = mmaemu.gpus.find(({ name }) => `gpu.${name}` === choice)?.preset;
      return choice === "exact" || presets.includes(preset ?? choice.replace("preset.", ""));
    };
    return { x: keeps(value.x) ? value.x : x, y: keeps(value.y) ? value.y : y };
  };
  const having = (flag: "lookupB" | "mxBlocks" | "sparseA"): string[] => [
    ...mmaemu.presets.filter((preset) => preset[flag]).map(({ name }) => name),
    "custom",
  ];
  if (value.compress === "lookup")
    return able(having("lookupB"), "preset.rubin", "preset.rubin_k64");
  if (block > 0 && scaleFormat !== "fp32")
    return able(having("mxBlocks"), "preset.blackwell_native", "exact");
  if (block > 0 || value.compress === "sparse")
    return able(having("sparseA"), "preset.hopper", "preset.ada");
  return {};
}

export function withRecipe(value: GemmCase, recipe: GemmCase["recipe"]): Partial<GemmCase> {
  const changed = { ...value, recipe };
  const isFp4 = infoOf(changed)?.elementFormat === "e2m1";
  const keepsInputs =
    recipe === "mx" ? value.inputs.startsWith("e") : /^e[45]m\d(xe[45]m\d)?$/.test(value.inputs);
  return {
    recipe,
    ...sidesFor(changed),
    inputs: isFp4 ? "e2m1" : keepsInputs ? value.inputs : "e4m3",
    convert: "quantize",
  };
}
