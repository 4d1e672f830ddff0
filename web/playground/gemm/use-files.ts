// The files that were dropped, and the tensors read from them.
import { useEffect, useMemo, useRef, useState } from "preact/hooks";

import { Background } from "../jobs/background";
import { formatsOf } from "../library";
import { type GemmCase, type Inputs, settings, type ViewProps } from "../link/cases";
import { messageOf } from "../parts/text";
import type { Files } from "./operands";
import { type FileName, isPlain } from "./options";
import { sidesFor } from "./suit";
import type { ReadOperand } from "./read-job";

export type Slot = ReadOperand & { file: File; isReading?: boolean };
export type Slots = Partial<Record<FileName, Slot>>;

export interface FileState {
  slots: Slots;
  /** What a run needs; undefined while a file is missing. */
  files?: Files;
  drop: (name: FileName, files: File[]) => void;
  pick: (name: FileName, tensorName: string) => void;
}

/** The settings that two tensors leave no doubt about: formats, a recipe, and B's orientation. */
function evidentSettings(value: GemmCase, { a, b }: Files): Partial<GemmCase> {
  const changes: Partial<GemmCase> = {};
  const stated = formatsOf(value.inputs);
  const ownA = a?.format?.startsWith("e") ? a.format : stated.aFormat;
  const ownB = b?.format?.startsWith("e") ? b.format : stated.bFormat;
  // Values follow a checkpoint's FP4.
  const inputs = (
    ownA === ownB || (ownB === "e2m1" && b && "recipe" in b && b.recipe === "nvfp4")
      ? ownB
      : `${ownA}x${ownB}`
  ) as Inputs;
  if (settings.gemm.inputs.options.includes(inputs)) changes.inputs = inputs;
  const recipe = [b, a]
    .map((each) => (each && "recipe" in each ? each.recipe : undefined))
    .find(Boolean);
  if (recipe) changes.recipe = recipe;
  if (a && "positions" in a) changes.compress = "sparse";
  if (b && "tables" in b) changes.compress = "lookup";
  if (changes.recipe ?? changes.compress)
    Object.assign(changes, sidesFor({ ...value, ...changes }));
  if (b && !("notes" in b)) return { ...changes, transposeB: true };
  const [k, rows, columns] = [a?.shape.at(-1), b?.shape[0], b?.shape[1]];
  if (columns !== undefined && (k === rows) !== (k === columns)) changes.transposeB = k === columns;
  return changes;
}

export function useFiles({ value, change }: ViewProps<GemmCase>): FileState {
  const [slots, setSlots] = useState<Slots>({});
  const readers = useRef<Partial<Record<FileName, AbortController>>>({});
  const latest = useRef({ value, slots });
  useEffect(() => {
    latest.current = { value, slots };
  }, [value, slots]);

  async function read(name: FileName, file: File, wanted: string[]): Promise<Slot | undefined> {
    readers.current[name]?.abort();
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
    const isNewOperand = !isLinked && (name === "a" || name === "b");
    const [a, b] = [now.a, now.b].map((each) => each?.stored ?? each?.tensor);
    const evident = isNewOperand ? evidentSettings(latest.current.value, { a, b }) : {};
    if (isNewOperand) evident[name === "a" ? "scaleA" : "scaleB"] = slot.scale ?? 1;
    // As `mmaemu gemm --save-operands` writes it.
    if (isNewOperand && slot.name === "b" && slot.names.includes("scale_b"))
      evident.transposeB = true;
    change({ [`${name}File`]: file.name, [`${name}Tensor`]: slot.name, ...evident });
    return slot;
  }

  async function drop(name: FileName, [first, second]: File[]): Promise<void> {
    const readAs = (operand: FileName, file: File) =>
      read(operand, file, [value[`${operand}Tensor`], operand]);
    if (!first) return;
    if (name !== "a" && name !== "b") {
      await read(name, first, [value[`${name}Tensor`], name === "result" ? "output" : name]);
      return;
    }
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
    slot?.isReading ? undefined : isPlain(value) ? slot?.tensor : (slot?.stored ?? slot?.tensor),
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
      if (slots[name]) void read(name, slots[name].file, [tensorName]);
    },
  };
}
