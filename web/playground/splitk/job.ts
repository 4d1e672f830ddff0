// The split at each batch size, in the worker.
import type { ModelSweep, PlanOptions, SweepRange } from "libmmaemu";

import { mmaemu } from "../library";
import { messageOf } from "../parts/text";

export const knowledge = [
  "given",
  "recorded",
  "inferred",
  "predicted",
  "assumed",
  "unknown",
] as const;
type Known = (typeof knowledge)[number];

/** Sizes with one split, which are all known in one way. */
export interface Stretch extends Pick<SweepRange, "from" | "to" | "S" | "scheme"> {
  known: Known;
}

/** Sizes with one split. */
export interface Range extends Pick<
  SweepRange,
  "from" | "to" | "S" | "scheme" | "changedShare" | "predictions"
> {
  stretches: Stretch[];
}

function knownOf({ sources: [source] }: SweepRange, isRecorded: boolean): Known {
  if (source === undefined) return "unknown";
  if (source === "assumed" || source === "predicted") return source;
  if (source === "explicit" || source === "workspace0") return "given";
  return isRecorded ? "recorded" : "inferred";
}

/** One range may mix recorded and inferred sizes. A strict sweep knows only the recorded. */
async function withStrict<Sweep>(
  options: PlanOptions,
  sweep: (options: PlanOptions) => Promise<Sweep>,
): Promise<[Sweep, Sweep]> {
  try {
    const asked = await sweep(options);
    return [asked, options.strict ? asked : await sweep({ ...options, strict: true })];
  } catch (cause) {
    throw new Error(messageOf(cause), { cause });
  }
}

function rangesOf(ranges: SweepRange[], strict: SweepRange[]): Range[] {
  return ranges.map((range) => {
    const { from, to, S, scheme, changedShare, predictions } = range;
    const stretches = strict
      .filter((part) => part.from <= to && part.to >= from)
      .map((part) => ({
        from: Math.max(from, part.from),
        to: Math.min(to, part.to),
        S,
        scheme,
        known: knownOf(range, part.S !== null),
      }));
    return { from, to, S, scheme, changedShare, predictions, stretches };
  });
}

export async function mapSplits(
  last: number,
  n: number,
  k: number,
  options: PlanOptions,
): Promise<Range[]> {
  return rangesOf(...(await withStrict(options, (each) => mmaemu.sweepM([1, last], n, k, each))));
}

export interface ModelMap extends Pick<ModelSweep, "modelType" | "notes"> {
  /** Layers of one shape stand together. One that the profile rejects has no ranges. */
  layers: { names: string[]; n: number; k: number; ranges: Range[]; refusal?: string }[];
}

export async function mapModel(
  last: number,
  config: Uint8Array,
  tensorParallel: number,
  options: PlanOptions,
): Promise<ModelMap> {
  const [{ modelType, notes, layers }, strict] = await withStrict(options, (each) =>
    mmaemu.explainModel(config, [1, last], { ...each, tensorParallel }),
  );
  const byShape = new Map<string, ModelMap["layers"][number]>();
  layers.forEach(({ name, N: n, K: k, sweep, validation }, index) => {
    const names = [...(byShape.get(`${n} ${k}`)?.names ?? []), name];
    const ranges = rangesOf(sweep, strict.layers[index]?.sweep ?? []);
    byShape.set(`${n} ${k}`, {
      names,
      n,
      k,
      ranges,
      refusal: validation === "ok" ? undefined : messageOf(validation),
    });
  });
  return { modelType, notes, layers: [...byShape.values()] };
}
