// Attention's errors at each context length, and one row's sums, in the worker.
import type { AttentionErrors, AttentionTrace } from "libmmaemu";

import { mmaemu } from "../library";
import type { AttentionCase } from "../link/cases";
import { messageOf } from "../parts/text";
import { optionsOf, seededOperands, type Side, withKeys } from "./problem";

export interface ContextPoint extends AttentionErrors {
  side: Side;
  keys: number;
}

export interface SideTrace extends AttentionTrace {
  side: Side;
}

async function worded<Result>(work: () => Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (cause) {
    throw new Error(messageOf(cause), { cause });
  }
}

export const measureContexts = (value: AttentionCase, sides: Side[]): Promise<ContextPoint[]> =>
  worded(async () => {
    const lengths = [value.keys];
    for (let keys = 128; keys < value.keys; keys *= 2) lengths.splice(-1, 0, keys);
    const operands = seededOperands(value);
    const points: ContextPoint[] = [];
    for (const keys of lengths) {
      for (const side of sides) {
        const errors = await mmaemu.attentionErrors(
          ...withKeys(operands, keys),
          optionsOf(value, side),
        );
        points.push({ ...errors, side, keys });
      }
    }
    return points;
  });

export const traceRow = (value: AttentionCase, sides: Side[]): Promise<SideTrace[]> =>
  worded(() => {
    const operands = seededOperands(value);
    const place = [value.row, value.column] as const;
    return Promise.all(
      sides.map(async (side) => ({
        ...(await mmaemu.traceAttention(...operands, place, optionsOf(value, side))),
        side,
      })),
    );
  });
