// From what a user types or pastes to codes, with a word on what rounding changed.
import type { Format } from "libmmaemu";

import { layoutOf, mmaemu, nearestCodes, valuesOf } from "../library";
import { mostRowLength } from "../link/cases";
import { parseNumber } from "../link/codecs";
import { count, decimal, messageOf } from "../parts/text";

export interface Reading {
  codes: number[];
  /** Empty if the codes hold the values as given. */
  note: string;
}

export function parseHex(text: string, format: Format): number {
  const digits = 2 * layoutOf(format).bytes;
  if (new RegExp(`^(0x)?[\\da-f]{1,${digits}}$`, "i").test(text)) return parseInt(text, 16);
  throw new Error(`A code of ${format} has up to ${digits} hexadecimal digits.`);
}

/** `nameOf` gives what the note calls each value. */
export function rounded(
  values: number[],
  format: Format,
  nameOf: (index: number) => string,
): Reading {
  const codes = nearestCodes(values, format);
  const changes = valuesOf(codes, format).flatMap((held, index) => {
    const given = values[index] ?? NaN;
    return Object.is(held, given)
      ? []
      : [`${nameOf(index)} from ${decimal(given)} to ${decimal(held)}`];
  });
  const more = changes.length > 3 ? `, and ${count(changes.length - 3)} more` : "";
  return {
    codes,
    note:
      changes.length > 0
        ? `Rounding to ${format} changed ${changes.slice(0, 3).join(", ")}${more}.`
        : "",
  };
}

export function readValue(text: string, format: Format, name: string): Reading {
  if (/^\s*0x/i.test(text)) return { codes: [parseHex(text.trim(), format)], note: "" };
  return rounded([parseNumber(text)], format, () => name);
}

function readNumbers(text: string): { values: number[]; notes: string[] } {
  const fileName = "row.csv";
  try {
    const { data, shape, notes } = mmaemu.readTensor(new TextEncoder().encode(text), fileName, {
      header: text.trimStart().startsWith("0") ? false : undefined,
    });
    if (shape.filter((size) => size > 1).length > 1) {
      throw new Error(`This is a table of ${shape.join(" by ")}. Paste one row or one column.`);
    }
    return { values: Array.from(data as Float64Array), notes };
  } catch (cause) {
    throw new Error(
      messageOf(cause).replace(`${fileName}: `, "").replace("the file", "this text"),
      { cause },
    );
  }
}

/** A row or a column as a file would have it, a list as NumPy or torch prints it, or 0x codes. */
export function readRow(text: string, format: Format, name: string): Reading {
  if (text.length > 64 * mostRowLength)
    throw new Error(`A row has at most ${count(mostRowLength)} values.`);
  const [open, close] = [text.indexOf("["), text.lastIndexOf("]")];
  const isList = open >= 0 && close > open;
  if (isList && /\][\s,]*\[/.test(text))
    throw new Error("This is a table. Paste one row or one column.");
  const inner = isList ? text.slice(open, close).replace(/(np\.\w+\(|[[\](),\s])+/g, " ") : text;
  if (inner.includes("..."))
    throw new Error("This row was printed with values left out, at “...”.");

  const words = inner.split(/[\s,;]+/).filter(Boolean);
  if (words.length === 0) throw new Error("There are no values here.");
  let reading: Reading;
  if (words.every((word) => /^0x/i.test(word))) {
    reading = { codes: words.map((word) => parseHex(word, format)), note: "" };
  } else {
    const { values, notes } = readNumbers(inner);
    reading = rounded(values, format, (k) => `${name}[${k}]`);
    reading.note = [...notes.map((note) => `Note: ${note}.`), reading.note].join(" ").trim();
  }
  if (reading.codes.length > mostRowLength) {
    throw new Error(
      `This row has ${count(reading.codes.length)} values; the limit is ${count(mostRowLength)}.`,
    );
  }
  return reading;
}
