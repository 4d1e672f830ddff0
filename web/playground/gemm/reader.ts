// Has a drop's tensor read, off the page's thread.
import { Background } from "../jobs/background";
import type { FileName, GemmCase } from "../link/cases";
import { messageOf } from "../parts/text";
import type { Drop } from "./drops";
import { textOptions } from "./options";
import type { Choice, Reading } from "./read-job";

export const choiceOf = (value: GemmCase, role: FileName): Choice => ({
  role,
  name: value[`${role}Tensor`],
  text: textOptions(value, role),
});

/** What a drop has already read, until the case that names it is drawn. */
const handedOver = new Map<FileName, { drop: Drop; choice: string; reading: Reading }>();

export function handOver(drop: Drop, choice: Choice, reading: Reading): void {
  handedOver.set(choice.role, { drop, choice: JSON.stringify(choice), reading });
}

export async function read(drop: Drop, choice: Choice, signal?: AbortSignal): Promise<Reading> {
  const ready = handedOver.get(choice.role);
  handedOver.delete(choice.role);
  if (ready?.drop === drop && ready.choice === JSON.stringify(choice)) return ready.reading;
  // Its own, since a worker that has held a whole checkpoint never gives the memory back.
  const worker = new Background();
  try {
    return await worker.run((jobs) => jobs.readFile(drop, choice), signal);
  } catch (error) {
    return { names: [], name: "", problem: messageOf(error) };
  } finally {
    worker.end();
  }
}
