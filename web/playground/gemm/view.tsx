// One matrix product, on two platforms.
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";

import { ownTableCaveat, useTables } from "../jobs/tables";
import type { GemmCase, ViewProps } from "../link/cases";
import { toFragment } from "../link/fragment";
import { CustomPreset } from "../parts/custom-preset";
import { Heading } from "../parts/share";
import { DownloadProblem, OwnTables } from "../parts/tables";
import { count } from "../parts/text";
import { useSame } from "../parts/use-async";
import { DataForm } from "./data-form";
import { FileField } from "./file-field";
import { Identify } from "./identify";
import { sides } from "./options";
import { withUsualSides } from "./plan";
import type { Part } from "./problem";
import { programsOf } from "./programs";
import { Results } from "./results";
import { setupOf } from "./setup";
import { SideForm } from "./side-form";
import { filesCaveat, sourcesOf, withTensorNames } from "./sources";
import { useFiles } from "./use-files";
import { type RunState, useRun } from "./use-run";

function statusText({ status, report, progress }: RunState, isLoading: boolean): string {
  if (status === "done" && report) {
    const { M, N, K } = report.shape;
    return `Done: ${count(M)} × ${count(N)} outputs of ${count(K)} products each.`;
  }
  if (status === "waiting") return "This would take more than a few seconds, so it waits for you.";
  if (status === "cancelled") return "Cancelled.";
  if (status === "failed") return "This cannot run. The message above says why.";
  if (status === "idle") return "Waiting for the files.";
  return `${progress?.stage ?? (isLoading ? "Loading the split-K tables" : "Starting")}…`;
}

export function GemmView({ value, change }: ViewProps<GemmCase>): JSX.Element {
  const tables = useTables();
  const fileState = useFiles({ value, change });
  const { files, isComplete, slots } = fileState;
  // Neither an opened cell nor a GPU's output changes a result.
  const given = useSame(value, /^(result[A-Z]\w+|row|column)$/);
  const setup = useMemo(() => setupOf(given, files), [given, files]);
  const state = useRun(
    useMemo(
      () => (isComplete ? { given, setup, files, tables: tables.own } : undefined),
      [isComplete, given, setup, files, tables.own],
    ),
  );
  const { report, status, problem } = state;
  const current = status === "done" ? report : undefined;
  const isRunning = status === "running";
  const problemAt = (part: Part): string | undefined =>
    problem?.part === part ? problem.message : undefined;
  const named = withTensorNames(value, slots);
  const sources = sourcesOf(named, files);
  const profilesInUse = sides.map((side) => value[side].replace(/^profile\./, ""));

  return (
    <>
      <Heading
        title="One matrix product, two GPUs"
        fragment={() => toFragment("gemm", named)}
        programs={() => programsOf(state.setup ?? withUsualSides(setup), files, sources)}
        caveat={filesCaveat(sources) + ownTableCaveat(profilesInUse)}
      >
        The same operands go to X and to Y. See how many outputs differ, which stage is to blame,
        and how any one of them came about.
      </Heading>
      <DownloadProblem>{tables.error}</DownloadProblem>
      <div class="row forms sides">
        <DataForm {...{ value, change, setup, fileState, problemAt }} rounded={current?.rounded} />
        {sides.map((side) => (
          <SideForm
            key={side}
            {...{ side, value, change }}
            profiles={tables.profiles}
            chosen={(state.setup ?? (isRunning ? report?.of : undefined))?.[side]}
            report={current?.sides.find((each) => each.side === side)}
            problem={problemAt(side)}
            wayOut={problem?.part === side ? state.wayOut : undefined}
          />
        ))}
        <div class="extras">
          {(["bias", "c"] as const).map((name) => (
            <FileField
              key={name}
              {...{ name, value, change, fileState }}
              problem={problemAt(name)}
            />
          ))}
          <OwnTables
            tables={tables}
            inUse={profilesInUse}
            purpose="for X"
            onChoose={(name) => {
              change({ x: `profile.${name}` });
            }}
          />
        </div>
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
          disabled={!isComplete}
          onClick={({ detail }) => {
            // The second click of a double one would undo the first.
            if (detail <= 1) state.ask(isRunning ? "cancel" : "run");
          }}
        >
          {isRunning ? "Cancel" : "Run"}
        </button>
        <span role="status">{statusText(state, tables.isLoading)}</span>
        {isRunning && <progress aria-label="Progress" value={state.progress?.fraction ?? 0} />}
      </div>
      {report && (current ?? isRunning) && (
        <Results {...{ report, value, change }} isCurrent={status === "done"} />
      )}
      <Identify {...{ value, change, setup, fileState }} />
    </>
  );
}
