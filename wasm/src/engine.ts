// One instance of the WebAssembly module. bindings/call.h is the other side of call().
import {
  type Argument,
  type ArrayName,
  bytesOf,
  companionKeys,
  describedKeys,
  elementBytes,
  hasCompanions,
  newArray,
  toArgument,
  typeName,
} from "./arrays.js";
import { InvalidArgumentError } from "./errors.js";
import { type Fault, toError, toFailure } from "./failure.js";
import createModule, { type Bindings, type Host, type Operation } from "./mmaemu.js";
import type { Elements } from "./types.js";

/** The call needs a shipped table that the module does not have yet. */
export class TableNeeded extends Error {
  constructor(readonly id: string) {
    super(`the table ${id} is not loaded`);
  }
}

interface Answer {
  result?: unknown;
  error?: Fault;
  needsTable?: string;
}

// JSON lacks these numbers, so both sides write them as text, under the keys that hold floats.
const specialNumbers = new Map([
  ["nan", NaN],
  ["inf", Infinity],
  ["-inf", -Infinity],
  ["-0", -0],
]);
const floatKeys = new Set(
  `scale input_scale scale_a scale_b scale_result alpha scaled value kept sum result late_c exact partial addend
   accumulator x y total quantizing accumulating casting error shrinkage bias expected tolerance
   scoring softmax rounding maximum lse nearest_error`.split(/\s+/),
);

function toJson(value: object): string {
  try {
    return JSON.stringify(value, (key, item: unknown) => {
      if (typeof item === "bigint") return String(item);
      // JSON would leave these out, and so select a default. No option takes an empty list.
      if (typeof item === "function" || typeof item === "symbol") return [];
      if (item === 0 && !key.startsWith("scale")) return 0;
      for (const [text, number] of specialNumbers) if (Object.is(item, number)) return text;
      return item;
    });
  } catch (error) {
    throw new InvalidArgumentError(`the options cannot be read: ${toFailure(error).message}`);
  }
}

export const camelCase = (name: string): string =>
  name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());

/** With camelCase keys, real numbers, and the arrays that the module wrote. */
function fromJson(value: unknown, key: string, arrays: Elements[]): unknown {
  if (typeof value === "string" && floatKeys.has(key)) return specialNumbers.get(value) ?? value;
  if (typeof value !== "object" || value === null || key === "provenance") return value;
  if (Array.isArray(value)) return value.map((item) => fromJson(item, "", arrays));
  if ("$array" in value) return arrays[value.$array as number];
  const result: Record<string, unknown> = {};
  for (const [name, item] of Object.entries(value)) {
    result[camelCase(name)] = fromJson(item, name, arrays);
  }
  return result;
}

/** An operand's companions become the arguments NAME.scales, and so on. */
function flatten(tensors: Record<string, unknown>): Map<string, Argument> {
  const given = new Map<string, Argument>();
  for (const [name, value] of Object.entries(tensors)) {
    const argument = toArgument(name, value);
    given.set(name, argument);
    for (const key of companionKeys.filter((each) => argument[each] !== undefined))
      given.set(`${name}.${key}`, toArgument(`${name}.${key}`, argument[key]));
  }
  return given;
}

function describe(argument: Argument): object {
  const { data, shape } = argument;
  return {
    ...Object.fromEntries(describedKeys.map((key) => [key, argument[key]])),
    shape,
    array: typeName(data),
    length: data.length,
    hasCompanions: hasCompanions(argument),
  };
}

function succeeds(work: () => void): boolean {
  try {
    work();
    return true;
  } catch {
    return false;
  }
}

export class Engine {
  private constructor(private readonly bindings: Bindings) {}

  static start(code: WebAssembly.Module): Promise<Engine> {
    return new Promise((resolve, reject) => {
      createModule({
        instantiateWasm(imports, receive) {
          WebAssembly.instantiate(code, imports).then(receive).catch(reject);
        },
      }).then((bindings) => {
        resolve(new Engine(bindings));
      }, reject);
    });
  }

  /** Throws an MmaemuError or TableNeeded. */
  call(operation: Operation, options: object = {}, tensors: Record<string, unknown> = {}): unknown {
    const given = flatten(tensors);
    const described = [...given].map(([name, argument]) => [name, describe(argument)] as const);
    const arrays: Elements[] = [];
    const host: Host = {
      read(name, into) {
        const data = given.get(name)?.data;
        if (data?.byteLength !== into.length) return false;
        into.set(bytesOf(data));
        return true;
      },
      write: (name, from) =>
        succeeds(() => {
          const array = newArray(name as ArrayName, from.length / elementBytes(name as ArrayName));
          bytesOf(array).set(from);
          arrays.push(array);
        }),
    };
    const text = this.bindings[operation](
      toJson(options),
      toJson(Object.fromEntries(described)),
      host,
    );
    const answer = fromJson(JSON.parse(text), "", arrays) as Answer;
    if (answer.error) throw toError(answer.error);
    if (answer.needsTable !== undefined) throw new TableNeeded(answer.needsTable);
    return answer.result;
  }
}
