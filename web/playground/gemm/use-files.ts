// The files that were dropped, and the tensors read from them.
import { useEffect, useMemo, useRef, useState } from "preact/hooks";

import { Background } from "../jobs/background";
import { formatsOf } from "../library";
import { type GemmCase, type Inputs, settings, type ViewProps } from "../link/cases";
import { messageOf } from "../parts/text";
import type { Files } from "./job";
import type { OperandName } from "./options";
import type { ReadOperand } from "./read-job";

export type Slot = ReadOperand & { file: File; isReading?: boolean };
export type Slots = Partial<Record<OperandName, Slot>>;

export interface FileState {
  slots: Slots;
  /** What a run needs; undefined while a file is missing. */
  files?: Files;
  drop: (name: OperandName, files: File[]) => void;
  pick: (name: OperandName, tensorName: string) => void;
}

const noFiles: Files = {};

/** The settings that two tensors leave no doubt about: FP8 formats, and B's orientation. */
function evidentSettings(value: GemmCase, { a, b }: Files): Partial<GemmCase> {
  const changes: Partial<GemmCase> = {};
  const stated = formatsOf(value.inputs);
  const ownA = a?.format?.startsWith("e") ? a.format : stated.aFormat;
  const ownB = b?.format?.startsWith("e") ? b.format : stated.bFormat;
  const inputs = (ownA === ownB ? ownA : `${ownA}x${ownB}`) as Inputs;
  if (settings.gemm.inputs.options.includes(inputs)) changes.inputs = inputs;
  const [k, rows, columns] = [a?.shape.at(-1), b?.shape[0], b?.shape[1]];
  if (columns !== undefined && (k === rows) !== (k === columns)) changes.transposeB = k === columns;
  return changes;
}

export function useFiles({ value, change }: ViewProps<GemmCase>): FileState {
  const [slots, setSlots] = useState<Slots>({});
  const readers = useRef({ a: new AbortController(), b: new AbortController() });
  const latest = useRef({ value, slots });
  useEffect(() => {
    latest.current = { value, slots };
  }, [value, slots]);

  async function read(name: OperandName, file: File, wanted: string[]): Promise<Slot | undefined> {
    readers.current[name].abort();
    const { signal } = (readers.current[name] = new AbortController());
    const blank = { file, fileName: file.name, names: [], name: "" };
    setSlots((old) => ({
      ...old,
      [name]: { ...(old[name]?.file === file ? old[name] : blank), isReading: true },
    }));
    // A worker of its own, since one that has held a whole checkpoint never gives the memory back.
    const reader = new Background();
    const found = await reader
      .run((jobs) => jobs.readOperand(file, wanted), signal)
      .catch((error: unknown) => ({ ...blank, problem: messageOf(error) }));
    reader.end();
    if (signal.aborted) return undefined;

    const slot: Slot = { ...found, file };
    const now = (latest.current.slots = { ...latest.current.slots, [name]: slot });
    setSlots((old) => ({ ...old, [name]: slot }));
    const isLinked =
      latest.current.value[`${name}File`] === file.name &&
      latest.current.value[`${name}Tensor`] === slot.name;
    const evident: Partial<GemmCase> = isLinked
      ? {}
      : evidentSettings(latest.current.value, { a: now.a?.tensor, b: now.b?.tensor });
    if (!isLinked) evident[name === "a" ? "scaleA" : "scaleB"] = slot.scale ?? 1;
    // As `mmaemu gemm --save-operands` writes it.
    if (!isLinked && slot.name === "b" && slot.names.includes("scale_b")) evident.transposeB = true;
    change({ [`${name}File`]: file.name, [`${name}Tensor`]: slot.name, ...evident });
    return slot;
  }

  async function drop(name: OperandName, [first, second]: File[]): Promise<void> {
    const readAs = (operand: OperandName, file: File) =>
      read(operand, file, [value[`${operand}Tensor`], operand]);
    if (!first) return;
    if (second) {
      // Files come in no set order, so a link's names or the alphabet decide.
      const isReversed =
        second.name === value.aFile ||
        (first.name !== value.aFile && second.name.localeCompare(first.name, "en") < 0);
      await Promise.all([
        readAs("a", isReversed ? second : first),
        readAs("b", isReversed ? first : second),
      ]);
      return;
    }
    const slot = await readAs(name, first);
    const other = name === "a" ? "b" : "a";
    const hasBoth =
      value[`${other}File`] === first.name || (slot?.name === name && slot.names.includes(other));
    if (slot && hasBoth && !latest.current.slots[other]) await readAs(other, first);
  }

  // A link may name other files than those that are held.
  const held = (name: OperandName): Slot | undefined => {
    const slot = slots[name];
    return slot?.isReading ||
      (slot?.fileName === value[`${name}File`] && slot.name === value[`${name}Tensor`])
      ? slot
      : undefined;
  };
  const shown = { a: held("a"), b: held("b") };
  const [a, b] = [shown.a, shown.b].map((slot) => (slot?.isReading ? undefined : slot?.tensor));
  const both = useMemo(() => a && b && { a, b }, [a, b]);
  return {
    slots: shown,
    files: value.data === "seed" ? noFiles : both,
    drop: (name, files) => void drop(name, files),
    pick(name, tensorName) {
      if (slots[name]) void read(name, slots[name].file, [tensorName]);
    },
  };
}
