// What each preset makes of a case.
import type {
  DotOptions,
  Format,
  GemmOptions,
  Maturity,
  OutputTrace,
  Tensor,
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
} from "../library";
import type { InstructionCase } from "../link/cases";
import { messageOf } from "../parts/text";
import { type Page, slice, tracePage } from "../trace/chain";

export interface Answer {
  preset: string;
  code: number;
  /** Only for a GEMM's output. */
  trace?: OutputTrace;
  plan: { unit: Unit; presetMaturity: Maturity; evidence: string; warnings: Warning[] };
}

export interface Result extends Answer {
  value: number;
  bits: string;
  ulps: number;
  isNearest: boolean;
}

export interface Refusal {
  preset: string;
  reason: string;
}

export type Panel = (Result & { page: Page }) | Refusal;

export interface Evaluation {
  of: InstructionCase;
  format: Format;
  exact: number;
  results: (Result | Refusal)[];
  panels: Panel[];
}

export function optionsOf(value: InstructionCase, name: string): DotOptions & GemmOptions {
  const preset = presetOf(name, value);
  if (value.sum === "chain") return { preset, accumulator: value.accumulator };
  return { preset, fast: value.sum === "fast", outDtype: value.out, scaleA: value.scale };
}

export function operandsOf({ inputs, a, b, repeat }: InstructionCase): [Tensor, Tensor] {
  const { aFormat, bFormat } = formatsOf(inputs);
  const repeated = (row: number[]): Uint32Array =>
    new Uint32Array(row.length * repeat).map((_, k) => row[k % row.length] ?? 0);
  return [tensorOf(repeated(a), aFormat), tensorOf(repeated(b), bFormat)];
}

/** Throws if the preset cannot run the case. */
export async function answerOf(
  value: InstructionCase,
  [a, b]: [Tensor, Tensor],
  preset: string,
): Promise<Answer> {
  const options = optionsOf(value, preset);
  if (value.sum === "chain") {
    const d = await mmaemu.dot(a, b, { ...options, c: tensorOf([value.c], value.accumulator) });
    return { preset, code: codesOf(d)[0] ?? 0, plan: d.plan };
  }
  const trace = await mmaemu.traceOutput(a, b, [0, 0], options);
  return { preset, code: Number(trace.bits), trace, plan: trace.plan };
}

async function exactOf(value: InstructionCase, [a, b]: [Tensor, Tensor]): Promise<number> {
  const isChain = value.sum === "chain";
  const extended = (row: Tensor, last: number): Float32Array => {
    const values = new Float32Array(row.data.length + 1).fill(last);
    values.set(mmaemu.decode(row).data);
    return values;
  };
  const c = isChain ? valueOf(value.c, value.accumulator) : 0;
  const { data } = await mmaemu.exactProduct(extended(a, c), extended(b, 1), {
    scaleA: isChain ? 1 : value.scale,
    threads: 1,
  });
  return data[0] ?? NaN;
}

function pageOf(value: InstructionCase, [a, b]: [Tensor, Tensor], result: Result): Promise<Page> {
  const at = Math.min(value.at, a.data.length - 1);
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

export async function evaluate(value: InstructionCase): Promise<Evaluation> {
  const operands = operandsOf(value);
  const format = value.sum === "chain" ? value.accumulator : value.out;
  const exact = await exactOf(value, operands);

  const resultOf = async (preset: string): Promise<Result | Refusal> => {
    try {
      const answer = await answerOf(value, operands, preset);
      const { code } = answer;
      const { ulps, misrounded } = mmaemu.deviation(tensorOf([code], format), [exact]);
      return {
        ...answer,
        value: valueOf(code, format),
        bits: hex(code, format),
        ulps: ulps[0] ?? NaN,
        isNearest: misrounded === 0,
      };
    } catch (error) {
      return { preset, reason: messageOf(error) };
    }
  };
  const results = await Promise.all(presetNames().map(resultOf));
  const shown = value.show.flatMap((name) => results.filter(({ preset }) => preset === name));
  const panels = await Promise.all(
    shown.map(async (result) =>
      "reason" in result ? result : { ...result, page: await pageOf(value, operands, result) },
    ),
  );
  return { of: value, format, exact, results, panels };
}
