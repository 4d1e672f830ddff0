// A case's settings as the library's options.
import type { GemmOptions, ReadOptions } from "libmmaemu";

import { targetOf } from "../library";
import type { FileName, GemmCase } from "../link/cases";
import { presetTitle } from "../parts/text";
import { isText } from "./drops";
import type { Setup } from "./setup";

export const sides = ["x", "y"] as const;
export type Side = (typeof sides)[number];
export const scaleKeys = { a: "scaleA", b: "scaleB" } as const;

/** With one scale for each operand, and no compression. */
export const isPlain = ({ recipe, compress }: Setup): boolean =>
  recipe === "tensorwise" && compress === "none";

const answers = { unsaid: undefined, yes: true, no: false };

/** Nothing for a file of another kind. */
export function textOptions(
  value: Pick<GemmCase, `${FileName}${"File" | "Labels"}`>,
  name: FileName,
): ReadOptions {
  if (!isText(value[`${name}File`])) return {};
  const [header, index] = value[`${name}Labels`].map((answer) => answers[answer]);
  return { header, index };
}

/** Those that are not the exact product. */
export const gpuSides = (setup: Setup): Side[] => sides.filter((side) => setup[side] !== "exact");

/** What a side's GPU does. */
export function sideOptions(setup: Setup, side: Side): GemmOptions {
  return {
    ...targetOf(setup[side], setup),
    fast: setup[`${side}Fast`],
    splitk: setup[`${side}Split`] as GemmOptions["splitk"],
    outDtype: setup.out,
    ...(setup[`${side}Restart`] > 0 &&
      !setup[`${side}Fast`] && { restart: setup[`${side}Restart`] }),
  };
}

export function targetTitle(choice: string): string {
  if (choice === "exact") return "Exact product";
  const [, kind, name = ""] = /^(\w+)\.(.*)/.exec(choice) ?? [];
  if (kind === "gpu") return name.toUpperCase();
  return kind === "preset" ? presetTitle(name) : `Profile ${name}`;
}
