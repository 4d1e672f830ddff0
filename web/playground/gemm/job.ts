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
  TensorInput,
} from "libmmaemu";

import { mmaemu, targetOf } from "../library";
import { cornerSide, type GrowthPoint, measureGrowth } from "./growth";
import { type Files, firstLines, type OperandName, storedExtras } from "./operands";
import { isPlain, type Side, sideOptions } from "./options";
import { inPageWords, type Part, problemOf, type RunProblem } from "./problem";
import { onSide, type Setup } from "./setup";
import { summarize, type UlpsSummary } from "./summary";

export interface SideReport {
  side: Side;
  plan: GemmResult["plan"];
  errors: ErrorReport;
  sha256: string;
}

export interface Report extends UlpsSummary {
  of: Setup;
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

/** The operands as one side multiplies them. */
interface Prepared {
  given: [TensorInput, TensorInput];
  a: Stored & { rounded: number };
  b: Stored & { rounded: number };
}

let last:
  | {
      prepared: Record<Side, Prepared>;
      options: GemmOptions;
      report: Report;
      outputs: Map<Side, Tensor>;
    }
  | undefined;

function operandsOf(setup: Setup, { a, b }: Files): [TensorInput, TensorInput] {
  const seeded = (name: OperandName, rows: number, stream: number): Tensor => {
    const format = setup.convert === "exact" ? setup[`${name}Format`] : "fp32";
    return mmaemu.random([rows, setup.k], { format, seed: setup.seed, stream });
  };
  return [a ?? seeded("a", setup.m, 0), b ?? seeded("b", setup.n, 1)];
}

function prepare(setup: Setup, files: Files, side: Side): Prepared {
  const given = operandsOf(onSide(setup, side), files);
  const target = setup.readings[side] && targetOf(setup[side], setup);
  return { given, ...mmaemu.prepare(...given, { ...setup.options, ...target }) };
}

class Run {
  /** Whose settings are in use, should an error come. */
  part: Part = "data";

  constructor(
    private readonly value: Setup,
    private readonly files: Files,
    private readonly onProgress: (fraction: number, stage: string) => void,
  ) {}

  async compare(costs: Record<Side, number>): Promise<Report> {
    const { value } = this;
    this.onProgress(0, "Preparing the operands");
    const ofX = prepare(value, this.files, "x");
    const isShared =
      value.y === "exact" || JSON.stringify(value.readings.x) === JSON.stringify(value.readings.y);
    const prepared = { x: ofX, y: isShared ? ofX : prepare(value, this.files, "y") };
    const { given, a, b } = ofX;
    const { M, N, K } = mmaemu.outline(...given, value.options);
    const shape = { M, N, K };
    const { bias, c } = storedExtras(this.files);
    const { recipe } = value.options;
    // Prepared operands have their scales, but not what their files record of a call.
    const options = {
      ...given[0].options,
      ...given[1].options,
      ...(recipe && { recipe }),
      bias,
      c,
    };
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
      const operands = prepared[side];
      const { plan, ...output } = await mmaemu.scaledMm(operands.a, operands.b, {
        ...options,
        ...own,
        onProgress: progressOf(side),
      });
      const asGiven = { ...value.options, ...own, bias, c };
      const errors = await mmaemu.errorReport(...operands.given, output, asGiven);
      if (value.readings[side]) {
        plan.notes.push(...(await mmaemu.plan(...operands.given, asGiven)).conversions);
        if (!isShared)
          plan.notes.push(
            `This side makes its own codes, in ${plan.aFormat}, so part of the difference can come before the product.`,
          );
      }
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
    const growth: GrowthPoint[] = [];
    for (const operands of new Set(isPlain(value) ? Object.values(prepared) : [])) {
      const points = await measureGrowth(
        (k) => [firstLines(operands.a, counts[0], k), firstLines(operands.b, counts[1], k)],
        shape.K,
        reports
          .filter(({ side }) => prepared[side] === operands)
          .map(({ side, plan }) => [side, plan.preset]),
      );
      growth.push(...points);
    }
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
    last = { prepared, options, report, outputs };
    return report;
  }
}

export async function compare(
  setup: Setup,
  files: Files,
  costs: Record<Side, number>,
  onProgress: (fraction: number, stage: string) => void,
): Promise<{ report?: Report; problem?: RunProblem }> {
  const run = new Run(setup, files, onProgress);
  last = undefined;
  try {
    return { report: await run.compare(costs) };
  } catch (error) {
    return { problem: problemOf(error, run.part, setup.data === "files") };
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
  const { prepared, options, report } = lastRun();
  const traces: Cell["traces"] = [];
  for (const { side } of report.sides) {
    traces.push([
      side,
      await mmaemu.traceOutput(prepared[side].a, prepared[side].b, [row, column], {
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
  setup: Setup,
  files: Files,
  output: FileTensor,
  contract: Pick<GemmOptions, "gpu" | "fast">,
): Promise<Identification> {
  const { bias, c } = files;
  const isRaw = output.data instanceof Uint8Array || output.data instanceof Uint16Array;
  const outDtype = isRaw && !output.format ? setup.out : undefined;
  try {
    const options = { ...setup.options, ...contract, bias, c, outDtype };
    return await mmaemu.identify(...operandsOf(setup, files), output, options);
  } catch (cause) {
    throw new Error(inPageWords(cause, "detail"), { cause });
  }
}

export function fileOf(side: Side, fileName: string): Uint8Array<ArrayBuffer> {
  return mmaemu.writeTensor(lastRun().outputs.get(side) ?? [], fileName);
}
