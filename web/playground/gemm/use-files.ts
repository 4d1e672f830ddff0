// The files that were dropped, and the tensors read from them.
import { useEffect, useMemo, useRef, useState } from "preact/hooks";

import { Background } from "../jobs/background";
import type { GemmCase, ViewProps } from "../link/cases";
import { messageOf } from "../parts/text";
import { evidentSettings } from "./evident";
import { type Files, holdsBytes } from "./operands";
import { type FileName, textOptions } from "./options";
import { areShards, entryOf, isText, type ReadOperand } from "./read-job";

/** `files` is one, or a model's shards. */
export type Slot = ReadOperand & { files: File[]; isReading?: boolean };
export type Slots = Partial<Record<FileName, Slot>>;

export interface FileState {
  slots: Slots;
  /** What a run needs; undefined while a file is missing. */
  files?: Files;
  drop: (name: FileName, files: File[]) => void;
  pick: (name: FileName, tensorName: string) => void;
}

export function useFiles({ value, change }: ViewProps<GemmCase>): FileState {
  const [slots, setSlots] = useState<Slots>({});
  const readers = useRef<Partial<Record<FileName, AbortController>>>({});
  const latest = useRef({ value, slots });
  useEffect(() => {
    latest.current = { value, slots };
  }, [value, slots]);

  async function read(name: FileName, files: File[], wanted: string[]): Promise<Slot | undefined> {
    readers.current[name]?.abort();
    const { signal } = (readers.current[name] = new AbortController());
    const fileName = entryOf(files);
    const blank = { files, fileName, names: [], name: "" };
    setSlots((old) => ({
      ...old,
      [name]: { ...(old[name]?.files === files ? old[name] : blank), isReading: true },
    }));
    const isOperand = name === "a" || name === "b";
    const text = textOptions(latest.current.value);
    // A worker of its own, since one that has held a whole checkpoint never gives the memory back.
    const reader = new Background();
    const found = await reader
      .run((jobs) => jobs.readOperand(files, wanted, text, isOperand), signal)
      .catch((error: unknown) => ({ ...blank, problem: messageOf(error) }));
    reader.end();
    if (signal.aborted) return undefined;

    const slot: Slot = { ...found, files };
    // B is one matrix, so a stack of experts starts at its first.
    if (
      name === "b" &&
      slot.tensor?.rowsAlongK &&
      slot.tensor.shape.length === 3 &&
      !slot.name.endsWith("]")
    )
      return read(name, files, [`${slot.name}[0]`]);
    const wasUnread = latest.current.slots[name]?.problem !== undefined;
    const now = (latest.current.slots = { ...latest.current.slots, [name]: slot });
    setSlots((old) => ({ ...old, [name]: slot }));
    const isLinked =
      !wasUnread &&
      latest.current.value[`${name}File`] === fileName &&
      latest.current.value[`${name}Tensor`] === slot.name;
    const named = { [`${name}File`]: fileName, [`${name}Tensor`]: slot.name };
    if (isLinked || !isOperand) {
      change(named);
      return slot;
    }
    change({
      ...named,
      ...evidentSettings(latest.current.value, { a: now.a?.tensor, b: now.b?.tensor }),
      [name === "a" ? "scaleA" : "scaleB"]: slot.tensor?.scale ?? 1,
      [`${name}Codes`]: !holdsBytes(slot.tensor),
    });
    // A file of saved operands brings these too.
    for (const extra of ["bias", "c"] as const)
      if (slot.tensor?.options?.[extra]) void read(extra, files, [extra]);
    return slot;
  }

  async function drop(name: FileName, dropped: File[]): Promise<void> {
    const readAs = (operand: FileName, files: File[]) =>
      read(operand, files, [value[`${operand}Tensor`], operand]);
    const [first, second] = dropped;
    if (!first) return;
    const files = areShards(dropped) ? dropped : [first];
    if (name !== "a" && name !== "b") {
      await read(name, files, [value[`${name}Tensor`], name === "result" ? "output" : name]);
      return;
    }
    if (second && files !== dropped) {
      // Files come in no set order, so a link's names or the alphabet decide.
      const isReversed =
        second.name === value.aFile ||
        (first.name !== value.aFile && second.name.localeCompare(first.name, "en") < 0);
      await Promise.all([
        readAs("a", [isReversed ? second : first]),
        readAs("b", [isReversed ? first : second]),
      ]);
      return;
    }
    const slot = await readAs(name, files);
    const other = name === "a" ? "b" : "a";
    const hasBoth =
      value[`${other}File`] === slot?.fileName ||
      (slot?.name === name && slot.names.includes(other));
    if (slot && hasBoth && !latest.current.slots[other]) await readAs(other, files);
  }

  const reread = useRef(read);
  useEffect(() => {
    reread.current = read;
  });
  useEffect(() => {
    for (const [name, slot] of Object.entries(latest.current.slots) as [FileName, Slot][])
      if (isText(slot.fileName)) void reread.current(name, slot.files, []);
  }, [value.header, value.index]);

  // A link may name other files than those that are held.
  const held = (name: FileName): Slot | undefined => {
    const slot = slots[name];
    return slot?.isReading ||
      (slot?.fileName === value[`${name}File`] && slot.name === value[`${name}Tensor`])
      ? slot
      : undefined;
  };
  const shown = {
    a: held("a"),
    b: held("b"),
    bias: held("bias"),
    c: held("c"),
    result: held("result"),
  };
  const [a, b, bias, c] = [shown.a, shown.b, shown.bias, shown.c].map((slot) =>
    slot?.isReading ? undefined : slot?.tensor,
  );
  const isSeeded = value.data === "seed";
  const lacksOne = (value.biasFile !== "" && !bias) || (value.cFile !== "" && !c);
  const files = useMemo(() => {
    if (lacksOne) return undefined;
    return isSeeded ? { bias, c } : a && b && { a, b, bias, c };
  }, [isSeeded, lacksOne, a, b, bias, c]);
  return {
    slots: shown,
    files,
    drop: (name, files) => void drop(name, files),
    pick(name, tensorName) {
      if (slots[name]) void read(name, slots[name].files, [tensorName]);
    },
  };
}
