// Runs the comparison whenever its settings change, unless it would take long.
import { proxy } from "comlink";
import { useEffect, useState } from "preact/hooks";

import { Background } from "../jobs/background";
import type { OwnTable } from "../jobs/tables";
import type { GemmCase } from "../link/cases";
import { messageOf } from "../parts/text";
import { pause } from "../parts/use-async";
import type { Report } from "./job";
import type { Files } from "./operands";
import { planCase, type Planned } from "./plan";
import type { Setup } from "./setup";

export const worker = new Background();

export interface RunState extends Partial<Omit<Planned, "costs">> {
  status: "idle" | "running" | "waiting" | "cancelled" | "failed" | "done";
  /** The last result. It is of the present settings only while the status is "done". */
  report?: Report;
  progress?: { fraction: number; stage: string };
}

/** All that a result depends on. Any change makes another object. */
export interface RunInputs {
  given: GemmCase;
  setup: Setup;
  files: Files;
  tables: OwnTable[];
}

/** Time for the next digit of a size to be typed. */
export const typingDelay = 200;
/** The most that starts unasked, in products of the tuned kernel: a few seconds' worth. */
const unaskedWork = 2 ** 33;

async function run(
  { given, setup: open, files }: RunInputs,
  wish: "run" | "cancel" | undefined,
  show: (state: RunState) => void,
  signal: AbortSignal,
): Promise<RunState> {
  const { costs, ...planned } = await planCase(given, open, files);
  const { setup } = planned;
  if (wish === "cancel") return { setup, status: "cancelled" };
  show({ setup, status: "running" });
  if (!wish) await pause(typingDelay, signal);
  if (planned.problem) return { ...planned, status: "failed" };
  if (!wish && costs.x + costs.y > unaskedWork) return { setup, status: "waiting" };

  let isOver = false;
  const onProgress = proxy((fraction: number, stage: string) => {
    if (!isOver) show({ setup, status: "running", progress: { fraction, stage } });
  });
  const outcome = await worker
    .run((jobs) => jobs.compare(setup, files, costs, onProgress), signal)
    .finally(() => (isOver = true));
  return { setup, ...outcome, status: outcome.report ? "done" : "failed" };
}

/** There are no `inputs` while a file is missing. */
export function useRun(inputs?: RunInputs): RunState & { ask: (wish: "run" | "cancel") => void } {
  const [asked, setAsked] = useState<{ inputs?: RunInputs; wish: "run" | "cancel" }>();
  const present = asked?.inputs === inputs ? asked : undefined;
  const [state, setState] = useState<RunState & { inputs?: RunInputs }>({ status: "idle" });

  useEffect(() => {
    if (!inputs) return;
    const controller = new AbortController();
    const { signal } = controller;
    const show = (next: RunState): void => {
      if (!signal.aborted) setState(({ report }) => ({ report, ...next, inputs }));
    };
    run(inputs, present?.wish, show, signal).then(show, (error: unknown) => {
      show({ status: "failed", problem: { part: "data", message: messageOf(error) } });
    });
    return () => {
      controller.abort();
    };
  }, [inputs, present]);

  const starting = { status: inputs ? "running" : "idle", report: state.report } as const;
  return {
    ...(state.inputs === inputs ? state : starting),
    ask(wish) {
      setAsked({ inputs, wish });
    },
  };
}
