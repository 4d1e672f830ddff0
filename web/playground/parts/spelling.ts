// One set of options, as each front end spells it.
import type { AttentionOptions, CustomPreset, DotOptions, GemmOptions } from "libmmaemu";
import { quote } from "shlex";

import { decimal } from "./text";

type Options = GemmOptions | DotOptions | AttentionOptions;
type Value = string | number | boolean | CustomPreset;

const given = (options: Options): [string, Value][] =>
  (Object.entries(options) as [string, Value | undefined][]).filter(
    (entry): entry is [string, Value] => entry[1] !== undefined && entry[1] !== false,
  );

const snakeCase = (key: string): string =>
  key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

function plain(value: Value): string {
  if (typeof value !== "object") return String(value);
  return Object.entries(value)
    .map(([key, item]) => `${key}=${Number(item)}`)
    .join(",");
}

export function flags(options: Options): string {
  const words = given(options).map(([key, value]) => {
    const flag = `--${snakeCase(key).replaceAll("_", "-")}`;
    const text = plain(value);
    return value === true ? flag : `${flag}${text.startsWith("-") ? "=" : " "}${quote(text)}`;
  });
  return words.join(" ");
}

export function jsObject(options: object): string {
  const items = given(options).map(
    ([key, value]) =>
      `${key}: ${typeof value === "object" ? jsObject(value) : JSON.stringify(value)}`,
  );
  return `{ ${items.join(", ")} }`;
}

export const jsNumber = (value: number): string => decimal(value).replace("Inf", "Infinity");

/** For any text, JSON's escapes are also C++'s. */
export const cppString = (text: string): string => JSON.stringify(text);

/** Statements that set the fields of `name`. Formats of operands are not among C++'s options. */
export function cppFields(name: string, options: Options): string[] {
  return given(options).map(([key, value]) => {
    let text =
      typeof value === "string" || typeof value === "object"
        ? cppString(plain(value))
        : plain(value);
    // C++ would read a long run of digits as an integer, which may not fit one.
    if (typeof value === "number" && Math.abs(value) >= 2 ** 24) text = value.toExponential();
    if (key === "splitk") text = `parse_splitk(${text})`;
    if (key === "kernel") text = `parse_attention_kernel(${text})`;
    if (key === "recipe") text = `parse_recipe(${text})`;
    if (key === "outDtype" || key === "accumulator") text = `Format::${plain(value)}`;
    return `${name}.${snakeCase(key)} = ${text};`;
  });
}

export function cppProgram(statements: string[]): string {
  const body = statements.map((line) => line && `  ${line}`).join("\n");
  return `#include <mmaemu/mmaemu.h>\n\n#include <cstdio>\n\nint main() {\n  using namespace mmaemu;\n${body}\n}\n`;
}

export function jsProgram(statements: string[], imports: string[] = []): string {
  return [
    ...imports,
    'import { load } from "libmmaemu";',
    "",
    "const mmaemu = await load();",
    ...statements,
    "",
  ].join("\n");
}

export const pyNumber = (value: number): string =>
  Number.isFinite(value) && !Object.is(value, -0)
    ? value.toString().replace(/^-?\d+$/, "$&.0")
    : `float("${decimal(value)}")`;

/** For any text, JSON's escapes are also Python's. */
export const pyString = cppString;

/** Keyword arguments. Scales are not among them, but are operands in Python. */
export function pyKeywords(options: Options & { fmt?: string }): string {
  const items = given(options).map(([key, value]) => {
    let text = typeof value === "number" ? String(value) : pyString(plain(value));
    if (value === true) text = "True";
    if (key === "splitk")
      text = text.replace(/^"(\d+)(.*)"$/, (_, count: string, rest: string) =>
        rest ? `(${count}${rest.replace(/, ?([\w-]+)/g, ', "$1"')})` : count,
      );
    return `${key === "fast" ? "use_fast_accum" : snakeCase(key)}=${text}`;
  });
  return items.join(", ");
}

export const pyProgram = (statements: string[]): string =>
  ["import libmmaemu", "import numpy as np", "", ...statements, ""].join("\n");
