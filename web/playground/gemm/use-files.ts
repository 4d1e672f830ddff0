// The tensors that a case's files hold.
import { useCallback, useContext, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";

import type { FileName, GemmCase, ViewProps } from "../link/cases";
import { messageOf } from "../parts/text";
import { Replacements } from "../parts/undo";
import { useAsync, useSame } from "../parts/use-async";
import { dropOf } from "./drops";
import { FileEdit } from "./file-edit";
import type { Files } from "./operands";
import type { Reading } from "./read-job";
import { choiceOf, read } from "./reader";

/** Nothing for a place with no file at hand. */
export type Slot = Reading | "reading" | undefined;

export interface FileState {
  slots: Record<FileName, Slot>;
  /** On the last drop or choice at each place. */
  notes: FileEdit["notes"];
  /** Why the last drop was not taken. */
  refusal?: { zone: FileName; message: string };
  /** Those that have been read, and that the case uses. */
  files: Files;
  /** Whether they are all that it needs. */
  isComplete: boolean;
  drop: (name: FileName, files: File[]) => void;
  pick: (name: FileName, tensorName: string) => void;
}

export const readingIn = (slot: Slot): Reading | undefined =>
  slot === "reading" ? undefined : slot;

function useSlot(value: GemmCase, name: FileName): Slot {
  const drop = dropOf(value, name);
  const choice = useSame(choiceOf(value, name));
  const { value: reading, pending } = useAsync(
    useCallback(
      async (signal) => drop && { drop, ...(await read(drop, choice, signal)) },
      [drop, choice],
    ),
  );
  if (!pending || !drop) return drop && reading;
  // While another tensor of the same file is read, the list of them stays, and so does the focus.
  return reading?.drop === drop
    ? { names: reading.names, name: choice.name || reading.name }
    : "reading";
}

export function useFiles({ value, change }: ViewProps<GemmCase>): FileState {
  const held: Record<FileName, Slot> = {
    a: useSlot(value, "a"),
    b: useSlot(value, "b"),
    bias: useSlot(value, "bias"),
    c: useSlot(value, "c"),
    result: useSlot(value, "result"),
  };
  const [arriving, setArriving] = useState<FileName[]>([]);
  const [told, setTold] = useState<Pick<FileState, "notes" | "refusal">>({ notes: {} });
  const replacements = useContext(Replacements);
  useLayoutEffect(() => {
    setTold({ notes: {} });
  }, [replacements]);
  const latest = useRef(value);
  latest.current = value;
  const queue = useRef(Promise.resolve());

  function apply({ changes, notes }: FileEdit): void {
    latest.current = { ...latest.current, ...changes };
    change(changes);
    setTold((old) => ({ notes: { ...old.notes, ...notes } }));
  }

  async function receive(zone: FileName, dropped: File[]): Promise<void> {
    try {
      apply(await new FileEdit(latest.current).drop(zone, dropped));
    } catch (error) {
      setTold(({ notes }) => ({ notes, refusal: { zone, message: messageOf(error) } }));
    }
    setArriving((old) => old.slice(1));
  }

  const slots = { ...held };
  for (const name of arriving) slots[name] = "reading";
  const isSeeded = value.data === "seed";
  const [a, b, bias, c] = [slots.a, slots.b, slots.bias, slots.c].map((slot, index) =>
    isSeeded && index < 2 ? undefined : readingIn(slot)?.tensor,
  );
  const files = useMemo(() => ({ a, b, bias, c }), [a, b, bias, c]);
  const needs = { a: !isSeeded, b: !isSeeded, bias: value.biasFile, c: value.cFile };
  return {
    slots,
    ...told,
    files,
    isComplete:
      arriving.every((name) => name === "result") &&
      (["a", "b", "bias", "c"] as const).every((name) => !needs[name] || files[name]),
    drop(name, dropped) {
      if (dropped.length === 0) return;
      setArriving((old) => [...old, name]);
      // In turn, so that the outcome is that of their order and not of their sizes.
      queue.current = queue.current.then(() => receive(name, dropped));
    },
    pick(name, tensorName) {
      apply(new FileEdit(value).pick(name, tensorName));
    },
  };
}
