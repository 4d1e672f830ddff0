// Finds the sides that can run a case, or the setting that stands in the way, before any work begins.
import { type GemmResult, ReferenceRejectsError, UnsupportedFeatureError } from "libmmaemu";

import { mmaemu } from "../library";
import type { GemmCase } from "../link/cases";
import { type Files, storedExtras } from "./operands";
import { type Side, sideOptions, sides } from "./options";
import { problemOf, type RunProblem, type Suspect } from "./problem";
import { outlinedOperands, outlineOf, type Setup, setupOf } from "./setup";

export interface Planned {
  /** Its sides are never "auto". */
  setup: Setup;
  /** In products of the tuned kernel. */
  costs: Record<Side, number>;
  problem?: RunProblem;
  /** A side that can run it, in place of the one at which the problem stands. */
  wayOut?: string;
}

function candidatesFor(side: Side, { compress }: Pick<Setup, "compress">): string[] {
  if (side === "x")
    return [
      "profile.hopper",
      "preset.hopper",
      "preset.blackwell_native",
      "preset.rubin",
      "preset.cdna3",
    ];
  return ["profile.ada", "preset.ada", compress === "lookup" ? "preset.rubin_k64" : "exact"];
}

/** Until planning has ended, or where it cannot begin. */
export function withUsualSides(setup: Setup): Setup {
  const usual = (side: Side): string =>
    setup[side] === "auto" ? (candidatesFor(side, setup)[0] ?? "") : setup[side];
  return { ...setup, x: usual("x"), y: usual("y") };
}

/** Nothing for the exact product. */
async function planSide(
  setup: Setup,
  files: Files,
  side: Side,
): Promise<GemmResult["plan"] | undefined> {
  const { bias, c } = files;
  if (setup[side] !== "exact") {
    const options = { ...setup.options, bias, c, ...sideOptions(setup, side) };
    return mmaemu.plan(...outlinedOperands(setup, files), options);
  }
  if (!storedExtras(files).c) return undefined;
  throw new UnsupportedFeatureError(
    "The exact product takes no starting accumulator. Choose a GPU, and see Error by stage",
  );
}

/** The first that has the instructions, whatever the side's own settings ask of it. */
async function firstAble(
  setup: Setup,
  files: Files,
  side: Side,
  choices: string[],
): Promise<string> {
  const refusals: Error[] = [];
  for (const choice of choices) {
    try {
      const neutral = { [side]: choice, [`${side}Fast`]: true, [`${side}Split`]: "1" };
      await planSide({ ...setup, ...neutral }, files, side);
      return choice;
    } catch (error) {
      // A table that cannot be loaded must not change what runs.
      if (!(error instanceof ReferenceRejectsError || error instanceof UnsupportedFeatureError))
        throw error;
      refusals.push(error);
    }
  }
  // Rubin has every instruction but those of FNUZ.
  const fullest = choices.indexOf(setup.aFormat.endsWith("fnuz") ? "preset.cdna3" : "preset.rubin");
  throw refusals.at(fullest) as Error;
}

/** Whether some tensor core takes these operands. Throws the reason if none does. */
async function checkOperands(value: GemmCase, files: Files): Promise<void> {
  const setup = setupOf(value, files);
  outlineOf(value, files, setup.options);
  const presets = candidatesFor("x", setup).filter((choice) => choice.startsWith("preset."));
  await firstAble(setup, files, "x", presets);
}

/** The setting or file without which the operands would do. */
async function culpritOf(value: GemmCase, files: Files): Promise<Suspect | undefined> {
  const without: Record<Suspect, [Partial<GemmCase>, Files?]> = {
    bias: [{}, { bias: undefined }],
    c: [{}, { c: undefined }],
    scaleA: [{ scaleA: "auto" }],
    scaleB: [{ scaleB: "auto" }],
    compress: [{ compress: "none" }],
    convert: [{ convert: "auto" }],
    inputs: [{ inputs: "auto" }],
    recipe: [{ recipe: "auto" }],
  };
  for (const [suspect, [settings, fewer]] of Object.entries(without)) {
    const doesWithout = await checkOperands({ ...value, ...settings }, { ...files, ...fewer }).then(
      () => true,
      () => false,
    );
    if (doesWithout) return suspect as Suspect;
  }
  return undefined;
}

/** Where the operands are at fault, no side is blamed. */
async function diagnose(
  value: GemmCase,
  setup: Setup,
  files: Files,
  side: Side,
  refusal: unknown,
): Promise<Pick<Planned, "problem" | "wayOut">> {
  const hasZones = value.data === "files";
  try {
    await checkOperands(value, files);
  } catch (error) {
    return { problem: problemOf(error, (await culpritOf(value, files)) ?? "data", hasZones) };
  }
  // A profile refuses what its GPU would, and names the preset that takes any shape.
  const remedies = refusal instanceof ReferenceRejectsError ? refusal.remedies : [];
  const presets = remedies
    .filter(({ option }) => option === "preset")
    .map((remedy) => `preset.${String(remedy.value)}`);
  const choices = [setup[side], ...presets, ...candidatesFor(side, setup)];
  const able = await firstAble(setup, files, side, choices).catch(() => undefined);
  return {
    problem: problemOf(refusal, side, hasZones),
    wayOut: able === setup[side] ? undefined : able,
  };
}

/** `open` is the setup of `value`, whose sides may still be "auto". */
export async function planCase(value: GemmCase, open: Setup, files: Files): Promise<Planned> {
  const setup = withUsualSides(open);
  const costs = { x: 0, y: 0 };
  let exactCost = 0;
  for (const side of sides) {
    try {
      const { M, N, K } = setup.shape ?? outlineOf(value, files, setup.options);
      if (value[side] === "auto")
        setup[side] = await firstAble(setup, files, side, candidatesFor(side, setup));
      const plan = await planSide(setup, files, side);
      if (plan && plan.unit.family !== "nvidia") {
        const { aFormat, bFormat } = plan;
        const tf32Rounding = setup.options.tf32Rounding ?? "cut";
        if (aFormat !== setup.aFormat || bFormat !== setup.bFormat || aFormat === "tf32")
          setup.readings = { ...setup.readings, [side]: { aFormat, bFormat, tf32Rounding } };
      }
      // X is never the exact product.
      exactCost = plan?.exactCost ?? exactCost;
      costs[side] = (plan?.cost ?? exactCost) * M * N * K;
    } catch (error) {
      return { setup, costs, ...(await diagnose(value, setup, files, side, error)) };
    }
  }
  return { setup, costs };
}
