// The shapes in which callers give arrays. The module checks their types and lengths.
import { InvalidArgumentError } from "./errors.js";
import type { Elements } from "./types.js";

export interface Argument {
  data: Elements;
  shape: unknown;
  format?: unknown;
  scale?: unknown;
  recipe?: unknown;
  scales?: unknown;
  blockScales?: unknown;
  positions?: unknown;
  tables?: unknown;
  rowsAlongK?: unknown;
  scalesByMatrix?: unknown;
  inputScale?: unknown;
  inputScales?: unknown;
  unpacked?: unknown;
  options?: object;
}

/** Named arguments. */
export type Arguments = Record<string, Argument>;

export const companionKeys = [
  "scales",
  "blockScales",
  "positions",
  "tables",
  "inputScales",
] as const;

/** The module reads these from the description of an argument. */
export const describedKeys = [
  "format",
  "scale",
  "recipe",
  "rowsAlongK",
  "scalesByMatrix",
  "inputScale",
  "unpacked",
] as const;
const facts = [...describedKeys, ...companionKeys, "options"] as const;

export const hasCompanions = (argument: Argument): boolean =>
  companionKeys.some((key) => argument[key] !== undefined);

const constructors = {
  Uint8Array,
  Uint16Array,
  Uint32Array,
  Int8Array,
  Int16Array,
  Int32Array,
  BigInt64Array,
  BigUint64Array,
  Float32Array,
  Float64Array,
};
export type ArrayName = keyof typeof constructors;

export function newArray(name: ArrayName, length: number): Elements {
  return new constructors[name](length);
}

export function elementBytes(name: ArrayName): number {
  return constructors[name].BYTES_PER_ELEMENT;
}

export function bytesOf(data: ArrayBufferView): Uint8Array {
  // The buffer of an empty view may be detached.
  if (data.byteLength === 0) return new Uint8Array();
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}

/** "Float32Array". Unlike instanceof, it also knows arrays from other frames. */
export function typeName(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

function toElements(name: string, data: unknown): Elements | undefined {
  if (ArrayBuffer.isView(data) && "length" in data) return data as unknown as Elements;
  if (!Array.isArray(data)) return undefined;
  const wrong = data.findIndex((value) => typeof value !== "number");
  if (wrong < 0) return Float64Array.from(data as number[]);
  throw new InvalidArgumentError(
    `${name}: element ${String(wrong)} is ${typeName(data[wrong])}, not a number. ` +
      "Give a matrix as { data, shape }, with its rows one after another",
  );
}

export function toArgument(name: string, value: unknown): Argument {
  const vector = toElements(name, value);
  if (vector) return { data: vector, shape: [vector.length] };
  const given = (value ?? {}) as Partial<Argument>;
  const { data } = given;
  const elements = toElements(name, data);
  if (elements)
    return Object.assign(
      { data: elements, shape: given.shape },
      ...facts.map((key) => ({ [key]: given[key] })),
    ) as Argument;
  throw new InvalidArgumentError(
    `${name} must be { data, shape } with a typed array as its data, or an array; ` +
      (typeName(value) === "Object" ? `its data is ${typeName(data)}` : `it is ${typeName(value)}`),
  );
}

export function toBytes(name: string, value: unknown): Uint8Array {
  if (typeName(value) === "Uint8Array") return value as Uint8Array;
  if (typeName(value) === "ArrayBuffer") {
    const buffer = value as ArrayBuffer;
    return buffer.byteLength === 0 ? new Uint8Array() : new Uint8Array(buffer);
  }
  throw new InvalidArgumentError(
    `${name} must be a Uint8Array or an ArrayBuffer; it is ${typeName(value)}`,
  );
}

/** One file as the argument "bytes", or several under their names. */
export function toFiles(value: unknown): Record<string, Uint8Array> {
  if (typeName(value) !== "Object") return { bytes: toBytes("the file", value) };
  return Object.fromEntries(
    Object.entries(value as object).map(([name, bytes]) => [name, toBytes(name, bytes)]),
  );
}
