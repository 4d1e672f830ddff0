// How one setting is written, in a link and in a form's field.
import { decimal } from "../parts/text";

export interface Codec<Value> {
  /** What a link that lacks the setting means. It never changes once it is released. */
  initial: Value;
  /** Throws an Error that says what would be valid. */
  parse(text: string): Value;
  write(value: Value): string;
}

export function oneOf<const Value extends string>(
  options: readonly Value[],
  initial: Value,
): Codec<Value> & { options: readonly Value[] } {
  const parse = (text: string): Value => {
    const found = options.find((option) => option === text);
    if (found === undefined) throw new Error(`Give one of ${options.join(", ")}.`);
    return found;
  };
  return { options, initial, parse, write: String };
}

export function integer(
  least: number,
  most: number,
  initial: number,
): Codec<number> & { least: number; most: number } {
  const parse = (text: string): number => {
    const value = /^\s*-?\d+\s*$/.test(text) ? Number(text) : NaN;
    if (value >= least && value <= most) return value;
    throw new Error(`Give a whole number from ${least} to ${most}.`);
  };
  return { least, most, initial, parse, write: String };
}

export function flag(initial: boolean): Codec<boolean> {
  const digit = oneOf(["0", "1"], "0");
  return { initial, parse: (text) => digit.parse(text) === "1", write: (on) => (on ? "1" : "0") };
}

export function matching(pattern: RegExp, advice: string, initial: string): Codec<string> {
  const parse = (text: string): string => {
    if (pattern.test(text)) return text;
    throw new Error(advice);
  };
  return { initial, parse, write: String };
}

/** For a setting that follows from the others, or from the files, until the user gives it. */
export function orAuto<Value>(codec: Codec<Value>): Codec<Value | "auto"> {
  return {
    initial: "auto",
    parse: (text) => (text === "auto" ? text : codec.parse(text)),
    write: (value) => (value === "auto" ? "auto" : codec.write(value)),
  };
}

/** A decimal, a power of two such as 2^-9, inf or nan. */
export function parseNumber(text: string): number {
  const plain = text.trim().toLowerCase().replaceAll("−", "-");
  const sign = plain.startsWith("-") ? -1 : 1;
  const rest = plain.replace(/^[-+]/, "");
  if (/^(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/.test(rest)) return sign * Number(rest);
  const [, power] = /^2(?:\^|\*\*)([-+]?\d+)$/.exec(rest) ?? [];
  if (power) return sign * 2 ** Number(power);
  if (rest === "inf" || rest === "infinity") return sign * Infinity;
  if (rest === "nan") return NaN;
  throw new Error("Give a number such as 1.5, 3e-4 or 2^-9.");
}

export const scale: Codec<number> = {
  initial: 1,
  parse(text) {
    const value = parseNumber(text);
    const held = Math.fround(value);
    if (Number.isFinite(held) && (held !== 0 || value === 0)) return value || 0;
    throw new Error("Give a scale within fp32's range.");
  },
  write: String,
};

/** A value before any rounding, or a code of the case's format. */
export type Given = number | { code: number };

/** A code is hexadecimal. A value is as in *-0_25, since a list's items lie between points. */
export const given: Codec<Given> = {
  initial: { code: 0 },
  parse(text) {
    if (text.startsWith("*")) return parseNumber(text.slice(1).replace("_", "."));
    if (/^[\da-f]{1,8}$/i.test(text)) return { code: parseInt(text, 16) };
    throw new Error("Give codes in hexadecimal, or values such as *1_5.");
  },
  write: (item) =>
    typeof item === "number" ? `*${decimal(item).replace(".", "_")}` : item.code.toString(16),
};

export function list<Item>(
  item: Codec<Item>,
  least: number,
  most: number,
  initial: Item[],
): Codec<Item[]> {
  const parse = (text: string): Item[] => {
    const parts = text.split(".", most + 1);
    if (parts.length >= least && parts.length <= most) return parts.map((part) => item.parse(part));
    throw new Error(`Give ${least === most ? most : `${least} to ${most}`} items, between points.`);
  };
  return { initial, parse, write: (items) => items.map((each) => item.write(each)).join(".") };
}
