import type { FileOperand, ReadOptions } from "libmmaemu";

import { mmaemu } from "../library";
import { messageOf } from "../parts/text";

export interface ReadOperand {
  fileName: string;
  /** Those of a safetensors file or a model, and the one that was read. */
  names: string[];
  name: string;
  tensor?: FileOperand;
  problem?: string;
}

const mostBytes = 2e9;
export const mostOperandElements = 2 ** 26;

export const isFp8 = (tensor?: FileOperand): boolean =>
  tensor?.format === "e4m3" || tensor?.format === "e5m2";

export const isText = (fileName: string): boolean => /\.(csv|tsv|txt)$/i.test(fileName);

const isIndex = ({ name }: File): boolean => /\.index\.json$/i.test(name);

/** Whether they are the parts of one model, and not A and B. */
export const areShards = (files: File[]): boolean =>
  files.some(isIndex) || files.every(({ name }) => /\d-of-\d+\.safetensors$/i.test(name));

/** The one that stands for them all in a link or a command. */
export const entryOf = (files: File[]): string =>
  files.find(isIndex)?.name ?? files.map(({ name }) => name).sort()[0] ?? "";

function likelyMatrix(names: string[]): string | undefined {
  return (
    names.find(
      (name) => /(weight|_packed|_qdata|_blocks)$/.test(name) && !/norm|\bln|scale/.test(name),
    ) ?? names[0]
  );
}

/** Reads the first of `wanted` that the files have, or else a likely tensor. */
export async function readOperand(
  files: File[],
  wanted: string[],
  options: ReadOptions,
  isOperand: boolean,
): Promise<ReadOperand> {
  const fileName = entryOf(files);
  const read: ReadOperand = { fileName, names: [], name: "" };
  try {
    if (files.reduce((sum, { size }) => sum + size, 0) > mostBytes) {
      throw new Error(
        `${fileName} is over 2 GB, the limit in a browser. Save the one tensor by itself.`,
      );
    }
    const named = await Promise.all(
      files.map(async (file) => [file.name, await file.arrayBuffer()] as const),
    );
    const isModel = /\.(safetensors|json)$/i.test(fileName);
    const source = isModel ? Object.fromEntries(named) : (named[0]?.[1] ?? new ArrayBuffer());
    if (isModel) {
      read.names = mmaemu.tensorNames(source);
      // A stack's matrices are NAME[0], and so on.
      const has = (name: string): boolean => read.names.includes(name.replace(/\[\d+\]$/, ""));
      read.name = wanted.find(has) ?? likelyMatrix(read.names) ?? "";
    }
    const how = { ...options, tensorName: read.name || undefined };
    const tensor = isOperand
      ? mmaemu.readOperand(source, fileName, how)
      : mmaemu.readTensor(source, fileName, how);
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
