// What a user types or pastes, as values or codes.
import type { Format } from "libmmaemu";

import { layoutOf, mmaemu } from "../library";
import { mostRowLength } from "../link/cases";
import { type Given, parseNumber } from "../link/codecs";
import { count, decimal, messageOf, quoted } from "../parts/text";

export interface PastedRow {
  row: Given[];
  /** What was left out, such as a heading. */
  notes: string[];
}

const isCode = (word: string): boolean => /^0x/i.test(word);

export function parseHex(text: string, format: Format): number {
  const digits = 2 * layoutOf(format).bytes;
  if (new RegExp(`^(0x)?[\\da-f]{1,${digits}}$`, "i").test(text)) return parseInt(text, 16);
  throw new Error(`Give a code of ${format}, which has up to ${digits} hexadecimal digits.`);
}

export const readValue = (text: string, format: Format): Given =>
  isCode(text) ? { code: parseHex(text, format) } : parseNumber(text);

const wordsOf = (text: string): string[] => text.split(/[\s,;]+/).filter(Boolean);

/** The items of a list, a tuple or an array, however deeply it is nested; nothing for other text. */
function printedItems(text: string): string[] | undefined {
  const bare = text.replace(/\b(?:np|numpy)\.\w+\(([^()[\]]*)\)|\btensor\(([^()[\],]*)\)/g, "$1$2");
  // What follows an array's brackets is its type, and a heading may have brackets of its own.
  const [, list] =
    /^(?:[\w.]+\s*=\s*)?(?:[\w.]+\((?:\d+\)\s*)?)?(\[.*\])(?:,[^[\]]*)?[);]*$/s.exec(bare) ??
    /^(?:[\w.]+\s*=\s*)?([({].*[)}]);?$/s.exec(bare) ??
    [];
  if (list === undefined) return undefined;
  const lines = list
    .replace(/\b(?:array|tensor)\(/g, "(")
    .split(/[[\](){}]/)
    .map(wordsOf)
    .filter((words) => words.length > 0);
  if (lines.length > 1 && lines.some((words) => words.length > 1))
    throw new Error("This is a table. Paste one row or one column.");
  return lines.flat();
}

/** By the reader of files, which knows separators, decimal commas and headings. */
function readText(text: string): PastedRow {
  // pandas has an index before each value of a column, and may end with its type.
  const column = text.replace(/\n[^\n]*\bdtype: \w+$/, "");
  const plain = column.replace(/(?<![\w.])2(\^|\*\*)[-+−]?\d+(?![\w.])/g, (power) =>
    decimal(parseNumber(power)),
  );
  const hasIndex = column !== text || /^0[ \t,;]+\S+\s*\n1[ \t,;]+\S+\s*$/m.test(text);
  try {
    const { data, shape, notes } = mmaemu.readTensor(new TextEncoder().encode(plain), "row.csv", {
      header: plain.startsWith("0") ? false : undefined,
      index: hasIndex || undefined,
    });
    if (shape.filter((size) => size > 1).length > 1) {
      throw new Error(`This is a table of ${shape.join(" by ")}. Paste one row or one column.`);
    }
    return { row: Array.from(data as Float64Array), notes };
  } catch (cause) {
    throw new Error(messageOf(cause, {}, "detail"), { cause });
  }
}

function readWords(words: string[], format: Format): PastedRow {
  const row = words.map((word) => {
    try {
      return readValue(word, format);
    } catch (cause) {
      throw new Error(`${quoted(word)} cannot be read. ${messageOf(cause)}`, { cause });
    }
  });
  return { row, notes: [] };
}

/** A row or a column, as a file has it or as Python, NumPy, torch or pandas prints it. */
export function readRow(pasted: string, format: Format): PastedRow {
  if (pasted.length > 64 * mostRowLength)
    throw new Error(`A row has at most ${count(mostRowLength)} values.`);
  const text = pasted.trim().replace(/^Out ?\[\d+\]:\s*/, "");
  if (/\.\.\.|…/.test(text))
    throw new Error("This row was printed with values left out, at “...”.");

  const items = printedItems(text);
  const words = items ?? wordsOf(text);
  if (words.length === 0) throw new Error("There are no values here.");
  const found = items || words.some(isCode) ? readWords(words, format) : readText(text);
  if (found.row.length > mostRowLength) {
    throw new Error(
      `This row has ${count(found.row.length)} values; the limit is ${count(mostRowLength)}.`,
    );
  }
  return found;
}
