// The steps of a part of a chain. A whole trace of a long one would be too slow to redraw.
import type { CustomPreset, DotOptions, Recipe, Tensor, TraceStep, Unit } from "libmmaemu";

import { mmaemu, tensorOf, valuesOf } from "../library";

/** How many products a diagram shows, unless one block is longer. */
export const pageLength = 32;

export interface Chain {
  a: Tensor;
  b: Tensor;
  /** Those of the whole of K, for the recipes whose instructions take them. */
  scales?: { a: Tensor; b: Tensor; recipe: Recipe };
  c: number;
  accumulator: "fp32" | "fp16";
  preset: string | CustomPreset;
  unit: Unit;
  /** Where its element `index` lies in K. */
  kOf: (index: number) => number;
}

export interface DrawnStep extends TraceStep {
  /** Counted from 0. Some units take two steps to a block. */
  block: number;
  /** The accumulator after the step. */
  stored: number;
}

export interface Page {
  unit: Unit;
  /** Whether the accumulator rounds each sum, where NVIDIA's fp32 would cut it. */
  rounds: boolean;
  blocks: number;
  steps: DrawnStep[];
}

export function slice(vector: Tensor, begin: number, end: number): Tensor {
  const data = vector.data.subarray(begin, end);
  return { data, shape: [data.length], format: vector.format };
}

function scalesOf({ scales, kOf, a }: Chain, begin: number, end: number): DotOptions {
  if (!scales) return {};
  const block = mmaemu.recipes.find(({ name }) => name === scales.recipe)?.block ?? 1;
  if (kOf(begin) % block !== 0)
    throw new Error("This block starts inside a block of scales, so it is not drawn.");
  const picked = (all: Tensor): Tensor => {
    const length = Math.ceil((Math.min(end, a.data.length) - begin) / block);
    const codes = Array.from(
      { length },
      (_, index) => all.data[kOf(begin + index * block) / block] ?? 0,
    );
    return { ...tensorOf(codes, all.format), shape: [1, length] };
  };
  return {
    recipe: scales.recipe as DotOptions["recipe"],
    blockScaleA: picked(scales.a),
    blockScaleB: picked(scales.b),
  };
}

/** From the block that holds element `at`. */
export async function tracePage(chain: Chain, at: number): Promise<Page> {
  const { a, b, accumulator, preset, unit } = chain;
  const firstBlock = Math.floor(Math.min(at, a.data.length - 1) / unit.block);
  const begin = firstBlock * unit.block;
  const end = begin + Math.max(1, Math.floor(pageLength / unit.block)) * unit.block;

  const options = { preset, accumulator, c: tensorOf([chain.c], accumulator) };
  if (begin > 0)
    options.c = await mmaemu.dot(slice(a, 0, begin), slice(b, 0, begin), {
      ...options,
      ...scalesOf(chain, 0, begin),
    });
  const { trace } = await mmaemu.dot(slice(a, begin, end), slice(b, begin, end), {
    ...options,
    ...scalesOf(chain, begin, end),
    trace: true,
  });

  const traced = trace[0]?.steps ?? [];
  const stored = valuesOf(
    traced.map(({ bits }) => Number(bits)),
    accumulator,
  );
  const steps = traced.map((step, index) => ({
    ...step,
    block: firstBlock + Math.floor(index / (unit.twoFp16Steps ? 2 : 1)),
    stored: stored[index] ?? NaN,
    terms: step.terms.map((term) => ({
      ...term,
      k: term.k === null ? null : chain.kOf(begin + term.k),
    })),
  }));
  return {
    unit,
    rounds: accumulator === "fp16" || unit.family !== "nvidia",
    blocks: Math.ceil(a.data.length / unit.block),
    steps,
  };
}

export const isCut = ({ value, kept }: { value: number; kept: number }): boolean =>
  Number.isFinite(value) && value !== kept;
