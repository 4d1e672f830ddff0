// A comparison, in the worker. The last one's operands and outputs stay for cells and downloads.
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import type {
  ErrorReport,
  GemmOptions,
  GemmResult,
  Identification,
  FileTensor,
  OutputTrace,
  Stored,
  Tensor,
} from "libmmaemu";

import { formatsOf, mmaemu } from "../library";
import type { GemmCase } from "../link/cases";
import { count, messageOf } from "../parts/text";
import { cornerSide, type GrowthPoint, measureGrowth } from "./growth";
import { type Files, firstLines, givenOperand } from "./operands";
import {
  isPlain,
  namedRecipe,
  recipeOptions,
  type OperandName,
  operandOptions,
  type Side,
  sideOptions,
  gpuSides,
} from "./options";
import { mostOperandElements } from "./read-job";
import { summarize, type UlpsSummary } from "./summary";

export interface SideReport {
  side: Side;
  plan: GemmResult["plan"];
  errors: ErrorReport;
  sha256: string;
}

export interface Report extends UlpsSummary {
  of: GemmCase;
  shape: { M: number; N: number; K: number };
  rounded: Record<OperandName, number>;
  /** The exact product has none. */
  sides: SideReport[];
  differing: number;
  error: number;
  /** Outputs that are NaN or Inf on either side, which `error` leaves out. */
  nonFinite: number;
  growth: GrowthPoint[];
  corner: [rows: number, columns: number];
}

export interface Cell {
  row: number;
  column: number;
  exact: number;
  /** The starting accumulator, if there is one. */
  start?: number;
  traces: [Side, OutputTrace][];
}

/** The part of the form at which a problem is shown. */
export type Part = OperandName | Side | "data";

export type RunOutcome =
  { report: Report } | { problem: string; part: Part } | { waitsForClick: true };

const mostOutputs = 2 ** 24;
/** The most that starts unasked, in products of the tuned kernel: a few seconds' worth. */
const unaskedWork = 2 ** 33;
const referenceCost = 200;
const wideCost = 4;

let last:
  | { a: Stored; b: Stored; options: GemmOptions; report: Report; outputs: Map<Side, Tensor> }
  | undefined;

/** The recipe is named even if it is tensorwise, so that no file's scales run under another name. */
const readingOptions = (value: GemmCase): GemmOptions => ({
  ...operandOptions(value),
  recipe: namedRecipe(value),
});

function shapeOf(value: GemmCase, files: Files): Report["shape"] {
  if (!files.a || !files.b) return { M: value.m, N: value.n, K: value.k };
  const [a, b] = [givenOperand(value, files, "a"), givenOperand(value, files, "b")];
  const { M, N, K } = mmaemu.outline(a, b, readingOptions(value));
  return { M, N, K };
}

function checkSize({ M, N, K }: Report["shape"]): void {
  if (M * N > mostOutputs || Math.max(M, N) * K > mostOperandElements) {
    throw new Error(
      `${count(M)} × ${count(N)} × ${count(K)} is past this page's limits of 2^24 outputs and 2^26 elements to an operand. The command has none.`,
    );
  }
}

class Run {
  /** Whose settings are in use, should an error come. */
  part: Part = "data";

  constructor(
    private readonly value: GemmCase,
    private readonly files: Files,
    private readonly onProgress: (fraction: number, stage: string) => void,
  ) {}

  /** Finds any refusal before the work begins. Returns the shape, and what each side costs. */
  async plan(): Promise<[Report["shape"], Record<Side, number>]> {
    const shape = shapeOf(this.value, this.files);
    checkSize(shape);
    if (this.files.c && this.value.y === "exact") {
      this.part = "y";
      throw new Error(
        "The exact product takes no starting accumulator. Choose a GPU, and see Error by stage.",
      );
    }
    const { M, N, K } = shape;
    const costs = {
      x: 0,
      y: (this.value.inputs === "e4m3" && isPlain(this.value) ? 5 : 50) * M * N * K,
    };
    for (const side of gpuSides(this.value)) {
      this.part = side;
      const { prune, ...recipe } = recipeOptions(this.value);
      const explanation = await mmaemu.explain(M, N, K, {
        ...sideOptions(this.value, side),
        ...formatsOf(this.value.inputs),
        ...recipe,
        recipe: this.value.recipe,
        sparseA: prune,
      });
      if (explanation.validation !== "ok") throw new Error(explanation.validation.message);
      const isNarrow = explanation.unit.term <= 13;
      costs[side] =
        (explanation.backend === "reference" ? referenceCost : isNarrow ? 1 : wideCost) * M * N * K;
    }
    return [shape, costs];
  }

  async compare(shape: Report["shape"], costs: Record<Side, number>): Promise<Report> {
    const { value } = this;
    this.onProgress(0, "Preparing the operands");
    this.part = "data";
    const [givenA, givenB] = [
      givenOperand(value, this.files, "a"),
      givenOperand(value, this.files, "b"),
    ];
    const { a, b } = mmaemu.prepare(givenA, givenB, readingOptions(value));
    const { bias, c } = this.files;
    const options = { ...givenB.options, recipe: namedRecipe(value), bias, c };
    const progressOf = (side: Side) => (fraction: number) => {
      const done = (side === "y" ? costs.x : 0) + fraction * costs[side];
      this.onProgress(
        0.05 + (0.9 * done) / (costs.x + costs.y),
        `Multiplying for ${side.toUpperCase()}`,
      );
    };

    const outputs = new Map<Side, Tensor>();
    const reports: SideReport[] = [];
    const multiply = async (side: Side): Promise<Tensor> => {
      this.part = side;
      const own = sideOptions(value, side);
      progressOf(side)(0);
      const { plan, ...output } = await mmaemu.scaledMm(a, b, {
        ...options,
        ...own,
        onProgress: progressOf(side),
      });
      const errors = await mmaemu.errorReport(givenA, givenB, output, {
        ...operandOptions(value),
        ...own,
        bias,
        c,
      });
      reports.push({
        side,
        plan,
        errors,
        sha256: bytesToHex(sha256(new Uint8Array(output.data.buffer))),
      });
      outputs.set(side, output);
      return output;
    };
    const x = await multiply("x");
    const y = value.y === "exact" ? undefined : await multiply("y");
    const reference = y ?? (await mmaemu.exactProduct(a, b, { bias, onProgress: progressOf("y") }));

    this.onProgress(0.95, "Measuring the differences");
    const { ulps, misrounded, error, nonFinite } = mmaemu.deviation(x, reference);
    const counts: [number, number] = [
      Math.min(shape.M, cornerSide(shape.K)),
      Math.min(shape.N, cornerSide(shape.K)),
    ];
    const growth = isPlain(value)
      ? await measureGrowth(
          (k) => [firstLines(a, counts[0], k), firstLines(b, counts[1], k)],
          shape.K,
          reports.map(({ side, plan }) => [side, plan.preset]),
        )
      : [];
    const report = {
      ...summarize(ulps, shape.M, shape.N),
      ...{
        of: value,
        shape,
        rounded: { a: a.rounded, b: b.rounded },
        sides: reports,
        error,
        nonFinite,
        growth,
        corner: counts,
      },
      differing: y ? mmaemu.diff(x, y).mismatches : misrounded,
    };
    last = { a, b, options, report, outputs };
    return report;
  }
}

export async function compare(
  value: GemmCase,
  files: Files,
  isAskedFor: boolean,
  onProgress: (fraction: number, stage: string) => void,
): Promise<RunOutcome> {
  const run = new Run(value, files, onProgress);
  try {
    const [shape, costs] = await run.plan();
    if (!isAskedFor && costs.x + costs.y > unaskedWork) return { waitsForClick: true };
    last = undefined;
    return { report: await run.compare(shape, costs) };
  } catch (error) {
    // The library names an operand before what is wrong with it.
    const problem = messageOf(error);
    const name = (["a", "b"] as const).find((each) => problem.startsWith(`${each}: `));
    if (!name) return { problem, part: run.part };
    return { problem: problem.slice(3), part: files[name] ? name : "data" };
  }
}

function lastRun(): NonNullable<typeof last> {
  if (!last) throw new Error("This result is no longer held. Run it again.");
  return last;
}

function startAt({ data, format }: FileTensor, index: number): number {
  const element = { data: data.subarray(index, index + 1), shape: [1], format };
  return mmaemu.decode(mmaemu.encode(element, "fp32", { round: true })).data[0] ?? NaN;
}

export async function openCell(row: number, column: number): Promise<Cell> {
  const { a, b, options, report } = lastRun();
  const traces: Cell["traces"] = [];
  for (const { side } of report.sides) {
    traces.push([
      side,
      await mmaemu.traceOutput(a, b, [row, column], {
        ...options,
        ...sideOptions(report.of, side),
      }),
    ]);
  }
  const trace = traces[0]?.[1];
  const bias = trace?.bias === null ? undefined : [trace?.bias ?? 0];
  const exact =
    trace && (await mmaemu.exactProduct(trace.a, trace.b, { bias, transposeB: true, threads: 1 }));
  const start = options.c && startAt(options.c as FileTensor, row * report.shape.N + column);
  const offset = start && trace ? start * trace.a.scale * trace.b.scale : 0;
  return { row, column, exact: (exact?.data[0] ?? NaN) + offset, start, traces };
}

export async function identify(
  value: GemmCase,
  files: Files,
  output: FileTensor,
): Promise<Identification> {
  checkSize(shapeOf(value, files));
  const isRaw = output.data instanceof Uint8Array || output.data instanceof Uint16Array;
  return mmaemu.identify(givenOperand(value, files, "a"), givenOperand(value, files, "b"), output, {
    ...operandOptions(value),
    bias: files.bias,
    c: files.c,
    outDtype: isRaw && !output.format ? value.out : undefined,
  });
}

export function fileOf(side: Side, fileName: string): Uint8Array<ArrayBuffer> {
  return mmaemu.writeTensor(lastRun().outputs.get(side) ?? [], fileName);
}
