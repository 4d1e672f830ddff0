// The split at each batch size, in the worker.
import type { PlanOptions, SweepRange } from "libmmaemu";

import { mmaemu } from "../library";
import { messageOf } from "../parts/text";

export const knowledge = ["given", "recorded", "inferred", "assumed", "unknown"] as const;
type Known = (typeof knowledge)[number];

/** Sizes with one split, which are all known in one way. */
export interface Stretch extends Pick<SweepRange, "from" | "to" | "S" | "scheme"> {
  known: Known;
}

/** Sizes with one split. */
export interface Range extends Pick<SweepRange, "from" | "to" | "S" | "scheme" | "changedShare"> {
  stretches: Stretch[];
}

function knownOf({ sources: [source] }: SweepRange, isRecorded: boolean): Known {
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
): Promise<Range[]> {
  const sweep = (strict?: boolean): Promise<SweepRange[]> =>
    mmaemu.sweepM([1, last], n, k, { ...options, strict }).catch((cause: unknown) => {
      throw new Error(messageOf(cause), { cause });
    });
  // One range may mix recorded and inferred sizes. A strict sweep knows only the recorded.
  const ranges = await sweep(options.strict);
  const strict = options.strict ? ranges : await sweep(true);
  return ranges.map((range) => {
    const { from, to, S, scheme, changedShare } = range;
    const stretches = strict
      .filter((part) => part.from <= to && part.to >= from)
      .map((part) => ({
        from: Math.max(from, part.from),
        to: Math.min(to, part.to),
        S,
        scheme,
        known: knownOf(range, part.S !== null),
      }));
    return { from, to, S, scheme, changedShare, stretches };
  });
}
