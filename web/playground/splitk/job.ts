// The split at each batch size, in the worker.
import type { PlanOptions, SweepRange } from "libmmaemu";

import { mmaemu } from "../library";

export const knowledge = ["given", "recorded", "inferred", "assumed", "unknown"] as const;

export interface Stretch extends Pick<SweepRange, "from" | "to" | "S" | "scheme" | "changedShare"> {
  known: (typeof knowledge)[number];
}

function knownOf({ sources: [source] }: SweepRange, isRecorded: boolean): Stretch["known"] {
  if (source === undefined) return "unknown";
  if (source === "assumed") return "assumed";
  if (source === "explicit" || source === "workspace0") return "given";
  return isRecorded ? "recorded" : "inferred";
}

export async function mapSplits(
  last: number,
  n: number,
  k: number,
  options: PlanOptions,
): Promise<Stretch[]> {
  // One range may mix recorded and inferred sizes. A strict sweep knows only the recorded.
  const ranges = await mmaemu.sweepM([1, last], n, k, options);
  const strict = options.strict
    ? ranges
    : await mmaemu.sweepM([1, last], n, k, { ...options, strict: true });

  const stretches: Stretch[] = [];
  for (const range of ranges) {
    for (const part of strict.filter(({ from, to }) => from <= range.to && to >= range.from)) {
      const [from, to] = [Math.max(range.from, part.from), Math.min(range.to, part.to)];
      const changedShare = from === range.from ? range.changedShare : null;
      stretches.push({
        from,
        to,
        S: range.S,
        scheme: range.scheme,
        changedShare,
        known: knownOf(range, part.S !== null),
      });
    }
  }
  return stretches;
}
