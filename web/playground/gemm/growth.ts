// How error and shrinkage grow with K, measured on a corner of the product.
import { type GemmOptions, type Tensor, UnsupportedFeatureError } from "libmmaemu";

import { mmaemu } from "../library";
import type { Side } from "./options";

export interface GrowthPoint {
  side: Side;
  mode: "fast" | "slow";
  k: number;
  error: number;
  shrinkage: number;
}

/** The corner's side, which falls as K rises. */
export const cornerSide = (k: number): number =>
  Math.max(1, Math.min(32, Math.floor(Math.sqrt(2 ** 22 / k))));

/** `corner` gives the first k elements of its rows of A and columns of B. */
export async function measureGrowth(
  corner: (k: number) => [Tensor, Tensor],
  wholeK: number,
  presets: [Side, GemmOptions["preset"]][],
): Promise<GrowthPoint[]> {
  const lengths = [wholeK];
  for (let k = 32; k < wholeK; k *= 2) lengths.splice(-1, 0, k);

  const points: GrowthPoint[] = [];
  for (const k of lengths) {
    const [a, b] = corner(k);
    const options = { transposeB: true, threads: 1 };
    const exact = await mmaemu.exactProduct(a, b, options);
    for (const [side, preset] of presets) {
      for (const mode of ["fast", "slow"] as const) {
        try {
          const sums = await mmaemu.accumulate(a, b, { ...options, preset, fast: mode === "fast" });
          const { error, shrinkage } = mmaemu.deviation(sums, exact);
          points.push({ side, mode, k, error, shrinkage });
        } catch (error) {
          // Some presets have no slow accumulation.
          if (!(error instanceof UnsupportedFeatureError)) throw error;
        }
      }
    }
  }
  return points;
}
