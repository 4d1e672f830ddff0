import type { FileTensor } from "libmmaemu";

import { mmaemu } from "../library";
import { messageOf } from "../parts/text";

export interface ReadOperand {
  fileName: string;
  /** Those of a safetensors file, and the one that was read. */
  names: string[];
  name: string;
  tensor?: FileTensor;
  problem?: string;
}

const mostBytes = 2e9;
export const mostOperandElements = 2 ** 26;

/** Reads the first of `wanted` that the file has, or else its first tensor. */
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
      read.name = wanted.find((name) => read.names.includes(name)) ?? read.names[0] ?? "";
    }
    const tensor = mmaemu.readTensor(bytes, file.name, read.name || undefined);
    if (tensor.data.length === 0 || tensor.data.length > mostOperandElements) {
      throw new Error(
        `This tensor is [${tensor.shape.join(", ")}]; the page takes from 1 to 2^26 elements.`,
      );
    }
    return { ...read, tensor };
  } catch (error) {
    return { ...read, problem: messageOf(error) };
  }
}
