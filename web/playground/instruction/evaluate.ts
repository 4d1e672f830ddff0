// What each preset makes of a case.
import type {
  DotOptions,
  Format,
  GemmOptions,
  Maturity,
  OutputTrace,
  Tensor,
  TensorLike,
  Unit,
  Warning,
} from "libmmaemu";

import {
  codesOf,
  formatsOf,
  hex,
  mmaemu,
  presetNames,
  presetOf,
  tensorOf,
  valueOf,
  valuesOf,
} from "../library";
import type { InstructionCase } from "../link/cases";
import { type Controls, messageOf } from "../parts/text";
import { type Page, slice, tracePage } from "../trace/chain";
import { type Sum, sumOf } from "./sum";

const controls: Controls = {
  aFormat: () => "Inputs",
  outDtype: () => "Output",
  fast: () => "Summed as “GEMM, fast”",
  accumulator: (format) => `Accumulator “${String(format)}”`,
};

export interface Answer {
  preset: string;
  code: number;
  /** Only for a GEMM's output that is drawn. */
  trace?: OutputTrace;
  plan: { unit: Unit; presetMaturity: Maturity; evidence: string; warnings: Warning[] };
}

export interface Result extends Answer {
  value: number;
  bits: string;
  ulps: number;
  /** Relative. */
  error: number;
  isNearest: boolean;
  /** Whether it is the sum itself. */
  isExact: boolean;
}

export interface Refusal {
  preset: string;
  reason: string;
}

export type Panel = (Result & { page: Page }) | Refusal;

export interface Evaluation {
  given: InstructionCase;
  of: Sum;
  format: Format;
  /** The double nearest to the sum, which is rarely too long for one. */
  exact: number;
  isExactRounded: boolean;
  operands: [Tensor, Tensor];
  panels: Panel[];
}

export function optionsOf(value: Sum, name: string): DotOptions & GemmOptions {
  const preset = presetOf(name, value);
  if (value.sum === "chain") return { preset, accumulator: value.accumulator };
  return { preset, fast: value.sum === "fast", outDtype: value.out, scaleA: value.scale };
}

/** Fills `array` with copies of `row`. */
function tiled<Elements extends Uint32Array | Float64Array>(
  array: Elements,
  row: number[],
): Elements {
  array.set(row);
  for (let filled = row.length; filled < array.length; filled *= 2)
    array.copyWithin(filled, 0, filled);
  return array;
}

export function operandsOf({ inputs, a, b, repeat }: Sum): [Tensor, Tensor] {
  const { aFormat, bFormat } = formatsOf(inputs);
  const repeated = (row: number[]): Uint32Array => tiled(new Uint32Array(row.length * repeat), row);
  return [tensorOf(repeated(a), aFormat), tensorOf(repeated(b), bFormat)];
}

/** Throws if the preset cannot run the case. */
export async function answerOf(
  value: Sum,
  [a, b]: [Tensor, Tensor],
  preset: string,
): Promise<Answer> {
  const options = optionsOf(value, preset);
  if (value.sum === "chain") {
    const d = await mmaemu.dot(a, b, { ...options, c: tensorOf([value.c], value.accumulator) });
    return { preset, code: codesOf(d)[0] ?? 0, plan: d.plan };
  }
  if (!value.show.includes(preset)) {
    const output = await mmaemu.scaledMm(a, b, { ...options, backend: "reference", threads: 1 });
    return { preset, code: codesOf(output)[0] ?? 0, plan: output.plan };
  }
  const trace = await mmaemu.traceOutput(a, b, [0, 0], options);
  return { preset, code: Number(trace.bits), trace, plan: trace.plan };
}

async function exactOf(value: Sum): Promise<Pick<Evaluation, "exact" | "isExactRounded">> {
  const isChain = value.sum === "chain";
  /** With a place for c, and one for a sum to take away. */
  const extended = (name: "a" | "b", ending: number[]): Float64Array => {
    const row = valuesOf(value[name], formatsOf(value.inputs)[`${name}Format`]);
    const values = tiled(new Float64Array(row.length * value.repeat + 2), row);
    values.set(ending, values.length - 2);
    return values;
  };
  const dot = async (a: TensorLike, b: TensorLike): Promise<number> =>
    (await mmaemu.exactProduct(a, b, { threads: 1 })).data[0] ?? NaN;

  const a = extended("a", [isChain ? valueOf(value.c, value.accumulator) : 0, 0]);
  const b = extended("b", [1, -1]);
  const scale = isChain ? 1 : Math.fround(value.scale);
  const sum = await dot(a, b);
  const exact = await dot([sum], [scale]);
  const residues = [await dot(a.fill(sum, -1), b), await dot([sum, exact], [scale, -1])];
  return {
    exact,
    isExactRounded: Number.isFinite(exact) && residues.some((residue) => residue !== 0),
  };
}

function pageOf(value: Sum, [a, b]: [Tensor, Tensor], result: Result): Promise<Page> {
  const { at } = value;
  const ranges = result.trace?.splits[0]?.chains.flatMap(({ kRanges }) => kRanges);
  const [begin, end] = ranges?.find(([, after]) => at < after) ?? [0, a.data.length];
  const start = result.trace ? ({ c: 0, accumulator: "fp32" } as const) : value;
  const chain = {
    a: slice(a, begin, end),
    b: slice(b, begin, end),
    c: start.c,
    accumulator: start.accumulator,
    preset: presetOf(result.preset, value),
    unit: result.plan.unit,
    kOf: (index: number) => begin + index,
  };
  return tracePage(chain, at - begin);
}

async function resultOf(
  sum: Omit<Evaluation, "panels">,
  preset: string,
): Promise<Result | Refusal> {
  const { of, operands, format, exact } = sum;
  try {
    const answer = await answerOf(of, operands, preset);
    const { code } = answer;
    const { ulps, misrounded, error } = mmaemu.deviation(tensorOf([code], format), [exact]);
    return {
      ...answer,
      value: valueOf(code, format),
      bits: hex(code, format),
      ulps: ulps[0] ?? NaN,
      error,
      isNearest: misrounded === 0,
      isExact: !sum.isExactRounded && Object.is(valueOf(code, format) + 0, exact + 0),
    };
  } catch (error) {
    return { preset, reason: messageOf(error, controls) };
  }
}

/** For the presets that are drawn. */
export async function evaluate(given: InstructionCase): Promise<Evaluation> {
  const value = sumOf(given);
  const format = value.sum === "chain" ? value.accumulator : value.out;
  const sum = { given, of: value, operands: operandsOf(value), format, ...(await exactOf(value)) };
  const panelOf = async (preset: string): Promise<Panel> => {
    const result = await resultOf(sum, preset);
    return "reason" in result
      ? result
      : { ...result, page: await pageOf(value, sum.operands, result) };
  };
  return { ...sum, panels: await Promise.all(value.show.map(panelOf)) };
}

export function everyResult(evaluation: Evaluation): Promise<(Result | Refusal)[]> {
  const drawn = (name: string): Panel | undefined =>
    evaluation.panels.find(({ preset }) => preset === name);
  return Promise.all(presetNames().map(async (name) => drawn(name) ?? resultOf(evaluation, name)));
}
