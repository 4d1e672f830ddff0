import type { FileTensor, Stored } from "libmmaemu";

import { mmaemu } from "../library";
import { messageOf } from "../parts/text";

export interface ReadOperand {
  fileName: string;
  /** Those of a safetensors file, and the one that was read. */
  names: string[];
  name: string;
  tensor?: FileTensor;
  /** For FP8 codes: the one number that the file has beside them as their scale. */
  scale?: number;
  /** The tensor with what the file has beside it, if that is more than one scale. */
  stored?: Stored;
  problem?: string;
}

const mostBytes = 2e9;
export const mostOperandElements = 2 ** 26;

export const isFp8 = (tensor?: FileTensor): boolean =>
  tensor?.format === "e4m3" || tensor?.format === "e5m2";

function likelyMatrix(names: string[]): string | undefined {
  return names.find((name) => name.endsWith("weight") && !/norm|\bln/.test(name)) ?? names[0];
}

/** Under the names that checkpoints and `mmaemu gemm --save-operands` give it. */
function scaleOf(bytes: ArrayBuffer, { fileName, names, name }: ReadOperand): number | undefined {
  const found = [`${name}_scale`, `scale_${name}`].find((each) => names.includes(each));
  const tensor = found === undefined ? undefined : mmaemu.readTensor(bytes, fileName, found);
  const scale =
    tensor?.format && tensor.data.length === 1 ? mmaemu.decode(tensor).data[0] : undefined;
  return Number.isFinite(scale) ? scale : undefined;
}

function storedOf(bytes: ArrayBuffer, { names, name }: ReadOperand): Stored | undefined {
  const stem = name.replace(/_packed$/, "");
  if (!names.some((each) => each !== name && /scale|positions|tables/.test(each))) return undefined;
  let stored: Stored;
  try {
    stored = mmaemu.readQuantized(bytes, name);
  } catch (error) {
    // Raw codes with nothing of their own beside them take their format from the form.
    if (names.some((each) => each !== name && each.startsWith(`${stem}_`))) throw error;
    return undefined;
  }
  return (stored.recipe ?? stored.positions ?? stored.tables) ? stored : undefined;
}

/** Reads the first of `wanted` that the file has, or else a likely tensor. */
export async function readOperand(file: File, wanted: string[]): Promise<ReadOperand> {
  const read: ReadOperand = { fileName: file.name, names: [], name: "" };
  try {
    if (file.size > mostBytes) {
      throw new Error(
        `${file.name} is over 2 GB, the limit in a browser. Save the one tensor by itself.`,
      );
    }
    const bytes = await file.arrayBuffer();
    if (/\.safetensors$/i.test(file.name)) {
      read.names = mmaemu.tensorNames(bytes);
      read.name =
        wanted.find((name) => read.names.includes(name)) ?? likelyMatrix(read.names) ?? "";
    }
    const tensor = mmaemu.readTensor(bytes, file.name, read.name || undefined);
    if (tensor.data.length === 0 || tensor.data.length > mostOperandElements) {
      throw new Error(
        `This tensor is [${tensor.shape.join(", ")}]; the page takes from 1 to 2^26 elements.`,
      );
    }
    const stored = storedOf(bytes, read);
    const scale = stored?.scale ?? (isFp8(tensor) ? scaleOf(bytes, read) : undefined);
    return { ...read, tensor, scale, stored };
  } catch (error) {
    return { ...read, problem: messageOf(error) };
  }
}
