// This thread's instance of the library, and the forms in which the playground holds its codes.
import type { CustomPreset, Format, FormatInfo, Mmaemu, Tensor, Target } from "libmmaemu";

import type { Custom, Inputs } from "./link/cases";

/** Set before anything is drawn. An instance never forgets a table, so another may replace it. */
export let mmaemu: Mmaemu;

export function adopt(instance: Mmaemu): void {
  mmaemu = instance;
}

export function layoutOf(format: Format): FormatInfo {
  const found = mmaemu.formats.find(({ name }) => name === format);
  if (!found) throw new Error(`there is no format ${format}`);
  return found;
}

export function formatsOf(inputs: Inputs): { aFormat: Format; bFormat: Format } {
  const [aFormat, bFormat = aFormat] = inputs.split("x") as [Format, Format?];
  return { aFormat, bFormat };
}

/** A vector with these bit patterns. */
export function tensorOf(codes: ArrayLike<number>, format: Format): Tensor {
  const { bytes } = layoutOf(format);
  const shape = [codes.length];
  if (bytes === 4) return { data: new Float32Array(new Uint32Array(codes).buffer), shape, format };
  return { data: bytes === 1 ? new Uint8Array(codes) : new Uint16Array(codes), shape, format };
}

/** The elements as bit patterns. */
export function codesOf({ data }: Tensor): Uint8Array | Uint16Array | Uint32Array {
  return data instanceof Float32Array
    ? new Uint32Array(data.buffer, data.byteOffset, data.length)
    : data;
}

export function valuesOf(codes: ArrayLike<number>, format: Format): number[] {
  return [...mmaemu.decode(tensorOf(codes, format)).data];
}

export function valueOf(code: number, format: Format): number {
  return valuesOf([code], format)[0] ?? NaN;
}

export function nearestCodes(values: readonly number[], format: Format): number[] {
  return [...codesOf(mmaemu.encode(values, format, { round: true }))];
}

export function nearestCode(value: number, format: Format): number {
  return nearestCodes([value], format)[0] ?? 0;
}

export function hex(code: number, format: Format): string {
  return `0x${code
    .toString(16)
    .toUpperCase()
    .padStart(2 * layoutOf(format).bytes, "0")}`;
}

export const presetNames = (): string[] => [...mmaemu.presets.map(({ name }) => name), "custom"];

export const vendors = ["NVIDIA", "AMD"] as const;

/** A custom preset has NVIDIA's step. */
export const vendorOf = (preset: string): (typeof vendors)[number] =>
  mmaemu.presets.find(({ name }) => name === preset)?.vendor ?? "NVIDIA";

/** `name` is a preset's, or "custom". */
export function presetOf(name: string, custom: Custom): string | CustomPreset {
  const { block, term, result, floor, late, chunk } = custom;
  return name === "custom" ? { block, term, result, floor, late, chunk } : name;
}

/** From "profile.hopper", "gpu.h100" or "preset.custom". */
export function targetOf(choice: string, custom: Custom): Target {
  const kind = choice.slice(0, choice.indexOf("."));
  const name = choice.slice(kind.length + 1);
  return { [kind]: kind === "preset" ? presetOf(name, custom) : name };
}
