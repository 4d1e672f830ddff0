import { useLayoutEffect, useMemo, useState } from "preact/hooks";

import { messageOf } from "./text";

export interface Outcome<Value> {
  /** The last that was found, which stays while the next is on its way. */
  value?: Value;
  error?: string;
  pending: boolean;
}

/** Runs `work` whenever it is another function, and aborts the one before. */
export function useAsync<Value>(work: (signal: AbortSignal) => Promise<Value>): Outcome<Value> {
  const [settled, setSettled] = useState<{ work?: unknown; value?: Value; error?: string }>({});
  // Work that waits for nothing outside is then drawn in the frame of the edit that caused it.
  useLayoutEffect(() => {
    const controller = new AbortController();
    const settle = (outcome: { value?: Value; error?: string }): void => {
      if (!controller.signal.aborted) setSettled({ work, ...outcome });
    };
    work(controller.signal).then(
      (value) => {
        settle({ value });
      },
      (error: unknown) => {
        settle({ error: messageOf(error) });
      },
    );
    return () => {
      controller.abort();
    };
  }, [work]);
  return { value: settled.value, error: settled.error, pending: settled.work !== work };
}

/** One object for as long as the JSON of `value` stays the same. It lacks the keys that are `ignored`. */
export function useSame<Value>(value: Value, ignored?: RegExp): Value {
  const text = JSON.stringify(value, (key, item: unknown) =>
    ignored?.test(key) ? undefined : item,
  );
  return useMemo(() => JSON.parse(text) as Value, [text]);
}

/** Lets the page draw, and throws if the work is no longer wanted. */
export async function pause(milliseconds: number, signal: AbortSignal): Promise<void> {
  await new Promise((resume) => setTimeout(resume, milliseconds));
  signal.throwIfAborted();
}
