// One matrix product, on two platforms.
import type { JSX } from "preact";

import { ownTableCaveat, useProfiles } from "../jobs/own-tables";
import type { GemmCase, ViewProps } from "../link/cases";
import { toFragment } from "../link/fragment";
import { CustomPreset } from "../parts/custom-preset";
import { Problem } from "../parts/fields";
import { Heading } from "../parts/share";
import { count } from "../parts/text";
import { DataForm } from "./data-form";
import { Identify } from "./identify";
import type { Part } from "./job";
import { sides } from "./options";
import { programsOf } from "./programs";
import { Results } from "./results";
import { SideForm } from "./side-form";
import { type Slot, useFiles } from "./use-files";
import { type RunState, useRun } from "./use-run";

function statusText({ status, report, progress }: RunState, needsFiles: boolean): string {
  if (status === "done" && report) {
    const { M, N, K } = report.shape;
    return `Done: ${count(M)} × ${count(N)} outputs of ${count(K)} products each.`;
  }
  if (status === "waiting") return "This would take more than a few seconds, so it waits for you.";
  if (status === "cancelled") return "Cancelled.";
  if (status === "failed") return "This cannot run. The message above says why.";
  return needsFiles ? "Waiting for the files." : `${progress?.stage ?? "Starting"}…`;
}

export function GemmView({ value, change }: ViewProps<GemmCase>): JSX.Element {
  const { profiles, error } = useProfiles();
  const fileState = useFiles({ value, change });
  // Presets run without the tables, should those fail to load.
  const state = useRun(value, fileState.files, profiles ?? error);
  const { report, status, problem } = state;
  const current = status === "done" ? report : undefined;
  const isRunning = status === "running";
  const problemAt = (part: Part): string | undefined =>
    problem?.part === part ? problem.message : undefined;

  return (
    <>
      <Heading
        title="One matrix product, two GPUs"
        fragment={() => toFragment("gemm", value)}
        programs={() =>
          programsOf(
            value,
            fileState.files,
            Object.fromEntries(
              Object.entries(fileState.slots).map(([name, slot]: [string, Slot?]) => [
                name,
                slot?.files.map((file) => file.name),
              ]),
            ),
          )
        }
        caveat={
          (value.data === "files" || value.biasFile || value.cFile
            ? "This has the files' names, and not their contents. "
            : "") + ownTableCaveat(sides.map((side) => value[side].replace(/^profile\./, "")))
        }
      >
        The same operands go to X and to Y. See how many outputs differ, which stage is to blame,
        and how any one of them came about.
      </Heading>
      <Problem>{error}</Problem>
      <div class="row forms">
        <DataForm {...{ value, change, fileState, problemAt }} rounded={current?.rounded} />
        {sides.map((side) => (
          <SideForm
            key={side}
            {...{ side, value, change }}
            profiles={profiles ?? []}
            report={current?.sides.find((each) => each.side === side)}
            problem={problemAt(side)}
          />
        ))}
      </div>
      {sides.some((side) => value[side] === "preset.custom") && (
        <section class="card" aria-label="Custom preset">
          <h2>Custom preset</h2>
          <CustomPreset value={value} change={change} />
        </section>
      )}
      <div class="runner">
        <button
          class={status === "waiting" || status === "cancelled" ? "primary" : undefined}
          disabled={!fileState.files}
          onClick={isRunning ? state.cancel : state.run}
        >
          {isRunning ? "Cancel" : "Run"}
        </button>
        <span role="status">{statusText(state, !fileState.files)}</span>
        {isRunning && <progress aria-label="Progress" value={state.progress?.fraction ?? 0} />}
      </div>
      {report && (current ?? isRunning) && (
        <Results {...{ report, value, change }} isCurrent={status === "done"} />
      )}
      <Identify {...{ value, change, fileState }} />
    </>
  );
}
