// The tensors that a case's files hold, and what dropping a file does to the case.
import { useCallback, useContext, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";

import { Background } from "../jobs/background";
import { type FileName, fileNames, type GemmCase, type ViewProps } from "../link/cases";
import { messageOf } from "../parts/text";
import { Replacements } from "../parts/undo";
import { useAsync } from "../parts/use-async";
import { type Drop, dropOf, entryOf, isAwaited, isText, placesOf, remember } from "./drops";
import type { Files } from "./operands";
import { scaleKeys, textOptions } from "./options";
import { type Choice, placeInStack, type Reading } from "./read-job";

/** Nothing for a place with no file at hand. */
export type Slot = Reading | "reading" | undefined;

/** What became of the last drop or choice at one place. */
export interface Outcome {
  note?: string;
  problem?: string;
}

export interface FileState {
  slots: Record<FileName, Slot>;
  outcomes: Partial<Record<FileName, Outcome>>;
  /** Those that have been read, and that the case uses. */
  files: Files;
  /** Whether they are all that it needs. */
  isComplete: boolean;
  drop: (name: FileName, files: File[]) => void;
  pick: (name: FileName, tensorName: string) => void;
}

export const readingIn = (slot: Slot): Reading | undefined =>
  slot === "reading" ? undefined : slot;

const choiceOf = (value: GemmCase, role: FileName): Choice => ({
  role,
  name: value[`${role}Tensor`],
  text: isText(value[`${role}File`]) ? textOptions(value) : {},
});

/** In a worker of its own, since one that has held a whole checkpoint never gives the memory back. */
async function read(drop: Drop, choice: Choice, signal?: AbortSignal): Promise<Reading> {
  const reader = new Background();
  try {
    return await reader.run((jobs) => jobs.readFile(drop, choice), signal);
  } catch (error) {
    return { names: [], name: "", problem: messageOf(error) };
  } finally {
    reader.end();
  }
}

/** What a drop has already read, until the case that names it is drawn. */
const handedOver = new Map<FileName, { drop: Drop; choice: string; reading: Reading }>();

function useSlot(value: GemmCase, name: FileName): Slot {
  const drop = dropOf(value, name);
  const choice = JSON.stringify(choiceOf(value, name));
  const { value: reading, pending } = useAsync(
    useCallback(
      async (signal) => {
        const ready = handedOver.get(name);
        handedOver.delete(name);
        if (!drop) return undefined;
        if (ready?.drop === drop && ready.choice === choice) return { drop, ...ready.reading };
        return { drop, ...(await read(drop, JSON.parse(choice) as Choice, signal)) };
      },
      [drop, choice, name],
    ),
  );
  // While another tensor of the same file is read, the list of them stays, and so does the focus.
  const chosen = value[`${name}Tensor`];
  if (!pending || !drop) return drop && reading;
  return reading?.drop === drop
    ? { names: reading.names, name: chosen || reading.name }
    : "reading";
}

/** What was said of the tensor that is replaced does not hold for the next, and the user is told. */
function forgetScale(value: GemmCase, name: FileName): [Partial<GemmCase>, string[]] {
  if (name !== "a" && name !== "b") return [{}, []];
  const scale = value[scaleKeys[name]];
  if (scale === "auto") return [{}, []];
  const notes =
    scale === 1 ? [] : [`The scale ${scale} was given for another tensor, and is cleared.`];
  return [{ [scaleKeys[name]]: "auto" }, notes];
}

function forgetLabels(value: GemmCase, name: FileName): [Partial<GemmCase>, string[]] {
  const texts = fileNames.filter((each) => isText(value[`${each}File`]));
  const isSaid = value.header !== "unsaid" || value.index !== "unsaid";
  if (!isSaid || texts.length !== 1 || texts[0] !== name) return [{}, []];
  return [
    { header: "unsaid", index: "unsaid" },
    ["What was said of the last file's labels is cleared."],
  ];
}

interface Giving {
  changes: Partial<GemmCase>;
  reading: Reading;
  note: string;
}

/** `tensor` is the one to take if the file has it. */
async function give(
  value: GemmCase,
  name: FileName,
  [drop, token]: [Drop, string],
  tensor: string,
): Promise<Giving> {
  const isLinked = isAwaited(value, name, drop);
  const changes: Partial<GemmCase> = { [`${name}File`]: entryOf(drop), [`${name}Drop`]: token };
  const notes: string[] = [];
  const add = ([more, told]: [Partial<GemmCase>, string[]]): void => {
    Object.assign(changes, more);
    notes.push(...told);
  };
  const now = (): Choice => choiceOf({ ...value, ...changes }, name);
  if (!isLinked) add(forgetLabels(value, name));
  const reading = await read(drop, isLinked ? now() : { ...now(), name: tensor, isOptional: true });
  if (!isLinked) {
    add([{ [`${name}Tensor`]: reading.names.includes(tensor) ? tensor : "" }, []]);
    if (name === "a" || name === "b") changes[`${name}Codes`] = false;
    if (value[`${name}File`] || reading.tensor?.rowsAlongK) add(forgetScale(value, name));
  }
  handedOver.set(name, { drop, choice: JSON.stringify(now()), reading });
  return { changes, reading, note: notes.join(" ") };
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
  const [outcomes, setOutcomes] = useState<FileState["outcomes"]>({});
  const replacements = useContext(Replacements);
  useLayoutEffect(() => {
    setOutcomes({});
  }, [replacements]);
  const latest = useRef(value);
  latest.current = value;
  const queue = useRef(Promise.resolve());

  /** One edit, and so one step for Undo, however many places it fills. */
  async function receive(zone: FileName, dropped: File[]): Promise<void> {
    const changes: Partial<GemmCase> = {};
    const told: FileState["outcomes"] = { [zone]: {} };
    const fill = async (name: FileName, from: [Drop, string], tensor: string): Promise<Reading> => {
      const given = await give({ ...latest.current, ...changes }, name, from, tensor);
      Object.assign(changes, given.changes);
      told[name] = { note: given.note };
      return given.reading;
    };
    try {
      const places = placesOf(latest.current, zone, dropped);
      for (const [drop, names] of places) {
        const from: [Drop, string] = [drop, remember(drop)];
        for (const name of names) {
          const before = latest.current;
          const { names: found } = await fill(
            name,
            from,
            placeInStack(before[`${name}Tensor`]).stack,
          );
          // A file of saved operands is both.
          const isPair = found.includes("a") && found.includes("b") && places.length === 1;
          if (isPair && (name === "a" || name === "b") && !isAwaited(before, name, drop)) {
            if (changes[`${name}Tensor`]) await fill(name, from, "");
            await fill(name === "a" ? "b" : "a", from, "");
          }
        }
      }
      latest.current = { ...latest.current, ...changes };
      change(changes);
    } catch (error) {
      told[zone] = { problem: messageOf(error) };
    }
    setOutcomes((old) => ({ ...old, ...told }));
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
    outcomes,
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
      const [changes, notes] = forgetScale(value, name);
      setOutcomes((old) => ({ ...old, [name]: { note: notes.join(" ") } }));
      change({ ...changes, [`${name}Tensor`]: tensorName });
    },
  };
}
