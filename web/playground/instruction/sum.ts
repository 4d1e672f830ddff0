// From the values as they were given to the codes that are summed, with a note on each difference.
import type { Format } from "libmmaemu";

import { formatsOf, nearestCodes, valuesOf } from "../library";
import { type InstructionCase, mostProducts } from "../link/cases";
import type { Given } from "../link/codecs";
import { count, counted, decimal } from "../parts/text";

export type Row = "a" | "b" | "c";

/** Its rows have one length, and with their repeats are within the limit. */
export interface Sum extends Omit<InstructionCase, Row> {
  a: number[];
  b: number[];
  c: number;
  notes: string[];
}

export function formatOf(
  { inputs, accumulator }: Pick<Sum, "inputs" | "accumulator">,
  row: Row,
): Format {
  return row === "c" ? accumulator : formatsOf(inputs)[`${row}Format`];
}

/** Of the longer row. */
export const lengthOf = ({ a, b }: InstructionCase): number => Math.max(a.length, b.length);

export const filled = (row: Given[], length: number): Given[] =>
  Array.from({ length }, (_, k) => row[k] ?? 0);

/** A code stands for its exact value. */
export function givenValues(row: Given[], format: Format): number[] {
  const decoded = valuesOf(
    row.map((item) => (typeof item === "number" ? 0 : item.code)),
    format,
  );
  return row.map((item, k) => (typeof item === "number" ? item : (decoded[k] ?? NaN)));
}

function rounded(row: Given[], format: Format, name: Row): { codes: number[]; note: string } {
  const nearest = nearestCodes(
    row.map((item) => (typeof item === "number" ? item : 0)),
    format,
  );
  const changed = valuesOf(nearest, format).flatMap((held, k) => {
    const given = row[k];
    return typeof given === "number" && !Object.is(held, given) ? [{ k, given, held }] : [];
  });
  const told = changed
    .slice(0, 3)
    .map(
      ({ k, given, held }) =>
        `${name === "c" ? name : `${name}[${k}]`} from ${decimal(given)} to ${decimal(held)}`,
    );
  if (changed.length > 3) told.push(`and ${count(changed.length - 3)} more`);
  return {
    codes: row.map((item, k) => (typeof item === "number" ? (nearest[k] ?? 0) : item.code)),
    note: told.length > 0 ? `Rounding to ${format} changed ${told.join(", ")}.` : "",
  };
}

export function sumOf(value: InstructionCase): Sum {
  const length = lengthOf(value);
  const a = rounded(filled(value.a, length), formatOf(value, "a"), "a");
  const b = rounded(filled(value.b, length), formatOf(value, "b"), "b");
  const c = rounded([value.c], value.accumulator, "c");
  const repeat = Math.min(value.repeat, Math.floor(mostProducts / length));

  const notes = [a.note, b.note, value.sum === "chain" ? c.note : ""].filter(Boolean);
  if (value.a.length !== value.b.length) {
    notes.push(
      `a has ${counted(value.a.length, "value")} and b has ${count(value.b.length)}, so zeros fill the shorter.`,
    );
  }
  if (repeat < value.repeat) {
    notes.push(
      `Repeat would make more than ${count(mostProducts)} products, so the rows are taken ${counted(repeat, "time")}.`,
    );
  }
  const at = Math.min(value.at, length * repeat - 1);
  return { ...value, a: a.codes, b: b.codes, c: c.codes[0] ?? 0, repeat, at, notes };
}
