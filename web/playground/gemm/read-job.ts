// Reads one tensor of a drop, in a worker.
import type { FileOperand, Format, ReadOptions } from "libmmaemu";

import { mmaemu } from "../library";
import type { FileName } from "../link/cases";
import { entryOf } from "./drops";
import { isOperand, mostOperandElements, type Operand } from "./operands";
import { inPageWords } from "./problem";

export interface Reading {
  /** Those of a safetensors file or a model, and the one that was read. */
  names: string[];
  name: string;
  tensor?: Operand;
  problem?: string;
}

export interface Choice {
  role: FileName;
  /** Empty for the likeliest. */
  name: string;
  /** Whether the likeliest serves too, if the file lacks `name`. */
  isOptional?: boolean;
  text: ReadOptions;
}

const mostBytes = 2e9;

/** A stack's matrices are NAME[0], and so on. */
export function placeInStack(name: string): { stack: string; place?: number } {
  const [, stack = name, place] = /^(.*)\[(\d+)\]$/.exec(name) ?? [];
  return { stack, place: place === undefined ? undefined : Number(place) };
}

function likeliest(names: string[], role: FileName): string {
  const weights = names.filter(
    (name) => /(weight|_packed|_qdata|_blocks)$/.test(name) && !/norm|\bln|scale/.test(name),
  );
  const layerOf = (name: string): string => name.slice(0, name.lastIndexOf(".") + 1);
  const scaled = new Set(names.filter((name) => name.includes("scale")).map(layerOf));
  const matrices = [
    ...weights.filter((name) => scaled.has(layerOf(name))),
    ...weights.filter((name) => !/embed|lm_head|\bw[pt]e\b/.test(name)),
    ...weights,
  ];
  const own = {
    a: ["a", ...matrices],
    b: ["b", ...matrices],
    bias: ["bias", ...names.filter((name) => name.endsWith("bias"))],
    c: ["c"],
    result: ["output", "out", "d", "c"],
  };
  return own[role].find((name) => names.includes(name)) ?? names[0] ?? "";
}

function holdsExactly({ data, shape, format: own }: FileOperand, format: Format): boolean {
  try {
    mmaemu.encode({ data, shape, format: own }, format);
    return true;
  } catch {
    return false;
  }
}

export async function readFile(files: File[], choice: Choice): Promise<Reading> {
  const { role, text } = choice;
  const fileName = entryOf(files);
  const read: Reading = { names: [], name: "" };
  try {
    if (files.reduce((sum, { size }) => sum + size, 0) > mostBytes) {
      throw new Error(
        `${fileName} is over 2 GB, the limit in a browser. Save the one tensor by itself.`,
      );
    }
    const named = await Promise.all(
      files.map(async (file) => [file.name, await file.arrayBuffer()] as const),
    ).catch((cause: unknown) => {
      throw new Error(`${fileName} has changed or moved since it was dropped. Drop it again.`, {
        cause,
      });
    });
    const isModel = /\.(safetensors|json)$/i.test(fileName);
    const source = isModel ? Object.fromEntries(named) : (named[0]?.[1] ?? new ArrayBuffer());
    if (isModel) {
      read.names = mmaemu.tensorNames(source);
      const isLacking = choice.isOptional && !read.names.includes(placeInStack(choice.name).stack);
      read.name = choice.name && !isLacking ? choice.name : likeliest(read.names, role);
    }
    const take = (): FileOperand =>
      mmaemu[isOperand(role) ? "readOperand" : "readTensor"](source, fileName, {
        ...text,
        tensorName: read.name || undefined,
      });
    let tensor = take();
    // B is one matrix, so a stack of experts starts at its first.
    if (role === "b" && tensor.rowsAlongK && tensor.shape.length === 3) {
      read.name += "[0]";
      tensor = take();
    }
    if (tensor.data.length === 0 || tensor.data.length > mostOperandElements) {
      throw new Error(
        `This tensor is [${tensor.shape.join(", ")}]; the page takes from 1 to 2^26 elements.`,
      );
    }
    const narrow: Format[] =
      isOperand(role) && !tensor.rowsAlongK ? ["e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz"] : [];
    const heldBy = narrow.filter((format) => holdsExactly(tensor, format));
    return { ...read, tensor: { ...tensor, heldBy } };
  } catch (error) {
    return { ...read, problem: inPageWords(error) };
  }
}
