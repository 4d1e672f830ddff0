// A comparison, in the worker. The last one's operands and outputs stay for cells and downloads.
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import type {
  ErrorReport,
  FileTensor,
  GemmOptions,
  GemmResult,
  OutputTrace,
  Tensor,
} from "libmmaemu";

import { formatsOf, mmaemu } from "../library";
import type { GemmCase } from "../link/cases";
import { count, messageOf } from "../parts/text";
import { cornerSide, type GrowthPoint, measureGrowth } from "./growth";
import { convert, fromFile, lines, type Operand, seeded } from "./operands";
import {
  givenScales,
  isTransposed,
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
  a: Tensor;
  b: Tensor;
  exact: number;
  traces: [Side, OutputTrace][];
}

/** The part of the form at which a problem is shown. */
export type Part = OperandName | Side | "data";

export type RunOutcome =
  { report: Report } | { problem: string; part: Part } | { waitsForClick: true };

export type Files = Partial<Record<OperandName, FileTensor>>;

const mostOutputs = 2 ** 24;
/** The most that starts unasked, in products of the tuned kernel: a few seconds' worth. */
const unaskedWork = 2 ** 33;
const referenceCost = 200;

let last: { a: Operand; b: Operand; report: Report; outputs: Map<Side, Tensor> } | undefined;

function codeOptions(value: GemmCase, a: Operand, b: Operand): GemmOptions {
  return {
    transposeB: isTransposed(value),
    scaleA: a.scale,
    scaleB: b.scale,
    ...givenScales(value),
  };
}

/** [count, k] for each operand. */
function corner(
  value: GemmCase,
  a: Operand,
  b: Operand,
  first: [number, number],
  counts: [number, number],
  k: number,
): [Tensor, Tensor] {
  const isColumns = !isTransposed(value) && b.codes.shape.length > 1;
  return [
    lines(a.codes, false, first[0], counts[0], k),
    lines(b.codes, isColumns, first[1], counts[1], k),
  ];
}

function shapeOf(value: GemmCase, { a, b }: Files): Report["shape"] {
  if (!a || !b) return { M: value.m, N: value.n, K: value.k };
  const K = a.shape.at(-1) ?? 1;
  const [rows = 1, columns] = b.shape;
  const [N, kOfB] =
    columns === undefined ? [1, rows] : value.transposeB ? [rows, columns] : [columns, rows];
  if (K !== kOfB || b.shape.length > 2) {
    const reading = value.transposeB ? "[N, K]" : "[K, N]";
    throw new Error(
      `A is [${a.shape.join(", ")}] and B is [${b.shape.join(", ")}], which is not ${reading} with K = ${K}.`,
    );
  }
  return { M: a.data.length / K, N, K };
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
    const { M, N, K } = shape;
    const costs = { x: 0, y: (this.value.inputs === "e4m3" ? 5 : 50) * M * N * K };
    for (const side of gpuSides(this.value)) {
      this.part = side;
      const options = { ...sideOptions(this.value, side), ...formatsOf(this.value.inputs) };
      const { validation, backend } = await mmaemu.explain(M, N, K, options);
      if (validation !== "ok") throw new Error(validation.message);
      costs[side] = (backend === "reference" ? referenceCost : 1) * M * N * K;
    }
    return [shape, costs];
  }

  async compare(shape: Report["shape"], costs: Record<Side, number>): Promise<Report> {
    const { value } = this;
    this.onProgress(0, "Preparing the operands");
    const [a, b] = [this.operand("a"), this.operand("b")];
    const options = codeOptions(value, a, b);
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
      const { plan, ...output } = await mmaemu.scaledMm(a.codes, b.codes, {
        ...options,
        ...own,
        onProgress: progressOf(side),
      });
      const errors = await mmaemu.errorReport(a.given, b.given, output, {
        ...operandOptions(value),
        ...own,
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
    const reference =
      y ??
      (await mmaemu.exactProduct(a.codes, b.codes, { ...options, onProgress: progressOf("y") }));

    this.onProgress(0.95, "Measuring the differences");
    const { ulps, misrounded, error, nonFinite } = mmaemu.deviation(x, reference);
    const counts: [number, number] = [
      Math.min(shape.M, cornerSide(shape.K)),
      Math.min(shape.N, cornerSide(shape.K)),
    ];
    const growth = await measureGrowth(
      (k) => corner(value, a, b, [0, 0], counts, k),
      shape.K,
      reports.map(({ side, plan }) => [side, plan.preset]),
    );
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
    last = { a, b, report, outputs };
    return report;
  }

  private operand(name: OperandName): Operand {
    const { value } = this;
    const file = this.files[name];
    const format = formatsOf(value.inputs)[`${name}Format`];
    this.part = file ? name : "data";
    const given = file
      ? fromFile(file, format)
      : name === "a"
        ? seeded(value, value.m, 0, format)
        : seeded(value, value.n, 1, format);
    return convert(given, format, value.convert);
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
    return { problem: messageOf(error).replace(/^values: /, ""), part: run.part };
  }
}

function lastRun(): NonNullable<typeof last> {
  if (!last) throw new Error("This result is no longer held. Run it again.");
  return last;
}

export async function openCell(row: number, column: number): Promise<Cell> {
  const { a, b, report } = lastRun();
  const options = codeOptions(report.of, a, b);
  const traces: Cell["traces"] = [];
  for (const { side } of report.sides) {
    traces.push([
      side,
      await mmaemu.traceOutput(a.codes, b.codes, [row, column], {
        ...options,
        ...sideOptions(report.of, side),
      }),
    ]);
  }
  const [x, y] = corner(report.of, a, b, [row, column], [1, 1], report.shape.K);
  const { data } = await mmaemu.exactProduct(x, y, { ...options, transposeB: true, threads: 1 });
  return { row, column, a: x, b: y, exact: data[0] ?? NaN, traces };
}

export function fileOf(side: Side, fileName: string): Uint8Array<ArrayBuffer> {
  return mmaemu.writeTensor(lastRun().outputs.get(side) ?? [], fileName);
}
