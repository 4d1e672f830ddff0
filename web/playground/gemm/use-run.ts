// Runs the comparison whenever its settings change, unless it would take long.
import { proxy } from "comlink";
import { useCallback, useEffect, useState } from "preact/hooks";

import { Background } from "../jobs/background";
import type { GemmCase } from "../link/cases";
import { messageOf } from "../parts/text";
import { pause } from "../parts/use-async";
import type { Part, Report, RunOutcome } from "./job";
import type { Files } from "./operands";

export const worker = new Background();

export interface RunState {
  /** The last result. It is of the present settings only while the status is "done". */
  report?: Report;
  status: "idle" | "running" | "waiting" | "cancelled" | "failed" | "done";
  problem?: { part: Part; message: string };
  progress?: { fraction: number; stage: string };
}

/** Time for the next digit of a size to be typed. */
const typingDelay = 200;

/** `files` is undefined while one is missing. A new `tables` starts a new run. */
export function useRun(
  value: GemmCase,
  files: Files | undefined,
  tables: unknown,
): RunState & { run: () => void; cancel: () => void } {
  const [state, setState] = useState<RunState>({ status: "idle" });
  // Neither an opened cell nor a GPU's output changes a result.
  const settings = JSON.stringify({
    ...value,
    row: -1,
    column: -1,
    resultFile: "",
    resultTensor: "",
  });
  const [wish, setWish] = useState<{ settings: string; files?: Files; kind: "run" | "cancel" }>();
  const present = wish?.settings === settings && wish.files === files ? wish : undefined;

  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    const show = (next: RunState): void => {
      if (!signal.aborted) setState(({ report }) => ({ report, ...next }));
    };
    const work = async (given: Files): Promise<RunState> => {
      show({ status: "running" });
      if (!present) await pause(typingDelay, signal);
      let isOver = false;
      const onProgress = proxy((fraction: number, stage: string) => {
        if (!isOver) show({ status: "running", progress: { fraction, stage } });
      });
      const outcome = await worker
        .run<RunOutcome>(
          (jobs) =>
            jobs.compare(
              JSON.parse(settings) as GemmCase,
              given,
              present !== undefined,
              onProgress,
            ),
          signal,
        )
        .finally(() => (isOver = true));
      if ("report" in outcome) return { status: "done", report: outcome.report };
      if ("waitsForClick" in outcome) return { status: "waiting" };
      return { status: "failed", problem: { part: outcome.part, message: outcome.problem } };
    };
    if (!files || !tables || present?.kind === "cancel") {
      show({ status: present ? "cancelled" : "idle" });
    } else {
      work(files).then(show, (error: unknown) => {
        show({ status: "failed", problem: { part: "data", message: messageOf(error) } });
      });
    }
    return () => {
      controller.abort();
    };
  }, [settings, files, tables, present]);

  const ask = useCallback(
    (kind: "run" | "cancel") => {
      setWish({ settings, files, kind });
    },
    [settings, files],
  );
  return {
    ...state,
    run: () => {
      ask("run");
    },
    cancel: () => {
      ask("cancel");
    },
  };
}
