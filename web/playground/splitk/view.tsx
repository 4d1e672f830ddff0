// How cuBLASLt splits K for one shape, and how that is known.
import type { Explanation } from "libmmaemu";
import type { JSX } from "preact";
import { useCallback, useMemo } from "preact/hooks";

import { Background } from "../jobs/background";
import { ownTableCaveat, useTables } from "../jobs/tables";
import { mmaemu } from "../library";
import { settings, type SplitCase, type ViewProps } from "../link/cases";
import { toFragment } from "../link/fragment";
import { Problem, TextField } from "../parts/fields";
import { PlanSummary } from "../parts/plan";
import { Heading } from "../parts/share";
import { DownloadProblem } from "../parts/tables";
import { count, messageOf, splitTitle } from "../parts/text";
import { pause, useAsync, useSame } from "../parts/use-async";
import { Answer } from "./answer";
import { Form } from "./form";
import { SplitMap } from "./map";
import { OwnModel } from "./own-model";
import { optionsOf, programsOf } from "./programs";
import { Order, Ownership } from "./schedule";
import { Steps } from "./steps";

const worker = new Background();
const controls = { splitk: (split: unknown) => `Split-K “${String(split)}”` };

const guesses = { predict: "Predict the likeliest split", assume: "Assume S = 1, with a warning" };

const isUnknown = ({ validation }: Explanation): boolean =>
  validation !== "ok" && validation.name === "SplitKUnknownError";

function Decision({
  plan,
  change,
}: { plan: Explanation } & Pick<ViewProps<SplitCase>, "change">): JSX.Element {
  const { split, validation, hints } = plan;
  return (
    <section class="card decision" aria-label="Decision">
      <h2>The split at M = {count(plan.M)}</h2>
      <p class="number">{split ? splitTitle(split) : isUnknown(plan) ? "Unknown" : "Rejected"}</p>
      {isUnknown(plan) && (
        <>
          <p class="hint">
            No recording has this shape, and none of the steps can infer it. Only that GPU can tell.
          </p>
          <div class="actions">
            {Object.entries(guesses)
              .filter(
                ([splitk]) =>
                  validation !== "ok" && validation.remedies.some(({ value }) => value === splitk),
              )
              .map(([splitk, title]) => (
                <button
                  key={splitk}
                  onClick={() => {
                    change({ splitk });
                  }}
                >
                  {title}
                </button>
              ))}
          </div>
        </>
      )}
      {validation !== "ok" && !isUnknown(plan) && (
        <Problem>{messageOf(validation, controls)}</Problem>
      )}
      <PlanSummary plan={plan} />
      {plan.schedule && (
        <>
          <h3>The order of the sum</h3>
          <Order schedule={plan.schedule} />
        </>
      )}
      {hints.length > 0 && (
        <div>
          <h3>
            Recorded nearby <small>no evidence of this shape's split</small>
          </h3>
          <ul class="facts">
            {hints.map(({ M: m, N: n, K: k, ...near }) => (
              <li key={`${n} ${k}`}>
                <button
                  class="link"
                  onClick={() => {
                    change({ m, n, k });
                  }}
                >
                  {m} × {n} × {k}
                </button>{" "}
                {splitTitle(near)}
              </li>
            ))}
          </ul>
        </div>
      )}
    </section>
  );
}

export function SplitView({ value, change }: ViewProps<SplitCase>): JSX.Element {
  const tables = useTables();
  const { m, n, k, to } = value;
  // Another M leaves the map alone, and other tables start both again.
  const options = useSame(optionsOf(value));
  const call = useMemo(() => ({ options, tables: tables.own }), [options, tables.own]);

  const { value: plan, ...planning } = useAsync(
    useCallback(() => mmaemu.explain(m, n, k, call.options), [m, n, k, call]),
  );
  const map = useAsync(
    useCallback(
      async (signal) => {
        await pause(100, signal);
        return worker.run((jobs) => jobs.mapSplits(to, n, k, call.options), signal);
      },
      [to, n, k, call],
    ),
  );
  const isListed = tables.profiles.some(({ name }) => name === value.profile);
  const hint = isListed ? "" : " If it is from a table of your own, drop that below.";
  const problem = tables.error ? undefined : planning.error && planning.error + hint;
  // The map refuses no call that can be planned, so only a download can have failed.
  const isPlanned = plan && (plan.validation === "ok" || isUnknown(plan));
  const mapError = isPlanned && !planning.pending && !map.pending ? map.error : undefined;
  const waitingText = tables.isLoading ? "Loading the split-K tables…" : "Looking it up…";

  return (
    <>
      <Heading
        title="One GPU, another batch size, other bits"
        fragment={() => toFragment("splitk", value)}
        programs={() => programsOf(value)}
        caveat={ownTableCaveat([value.profile])}
      >
        When a product has too few outputs to fill the GPU, cuBLASLt deals K out to several splits
        and adds their sums afterwards. That changes the order of the additions, and so the result.
      </Heading>
      <DownloadProblem>{tables.error ?? mapError}</DownloadProblem>
      <section class="card answer" aria-label="Answer">
        <h2>
          Does the batch size change the split?{" "}
          <small>{`${value.profile}, N = ${count(n)}, K = ${count(k)}`}</small>
        </h2>
        <div role="status" class={map.pending && map.value ? "stale" : undefined}>
          {map.value ? (
            <Answer ranges={map.value} />
          ) : (
            <p class="hint">
              {map.pending ? waitingText : `There is no answer: ${map.error ?? ""}`}
            </p>
          )}
        </div>
      </section>
      <div class="row forms">
        <Form {...{ value, change, tables, problem }} />
        {plan && (
          <>
            <section class="card" aria-label="Steps">
              <h2>
                How it is found <small>The first yes wins.</small>
              </h2>
              <Steps steps={plan.steps} predicts={value.splitk === "predict"} />
            </section>
            <Decision {...{ plan, change }} />
          </>
        )}
      </div>
      {plan?.schedule && (
        <section class="card" aria-label="Tiles">
          <h2>
            Who owns which tile <small>K in tiles of {plan.schedule.tile}</small>
          </h2>
          <Ownership schedule={plan.schedule} k={plan.K} />
        </section>
      )}
      {(map.value ?? plan) && (
        <section class="card" aria-label="Map over M" aria-busy={map.pending}>
          <div class="toolbar">
            <h2>
              Over the batch size <small>Click to choose M.</small>
            </h2>
            <div class="fields place">
              <TextField
                label="Up to M"
                codec={settings.splitk.to}
                value={to}
                onChange={(last) => {
                  change({ to: last });
                }}
              />
            </div>
          </div>
          {map.value && (
            <div class={map.pending ? "stale" : undefined} inert={map.pending}>
              <SplitMap
                ranges={map.value}
                m={m}
                onPick={(chosen) => {
                  change({ m: chosen });
                }}
              />
            </div>
          )}
        </section>
      )}
      <OwnModel {...{ value, change, call }} />
    </>
  );
}
