// How cuBLASLt splits K for one shape, and how that is known.
import type { Explanation, PlanOptions } from "libmmaemu";
import type { JSX } from "preact";
import { useCallback } from "preact/hooks";

import { Background } from "../jobs/background";
import { ownTableCaveat, useProfiles } from "../jobs/own-tables";
import { mmaemu } from "../library";
import { settings, type SplitCase, type ViewProps } from "../link/cases";
import { toFragment } from "../link/fragment";
import { Problem, TextField } from "../parts/fields";
import { PlanSummary } from "../parts/plan";
import { Heading } from "../parts/share";
import { inPageWords, splitTitle } from "../parts/text";
import { pause, useAsync } from "../parts/use-async";
import { Form } from "./form";
import { SplitMap } from "./map";
import { optionsOf, programsOf } from "./programs";
import { Order, Ownership } from "./schedule";
import { Steps } from "./steps";

const worker = new Background();

function Decision({
  plan,
  value: { strict: isStrict },
  change,
}: { plan: Explanation } & ViewProps<SplitCase>): JSX.Element {
  const { split, validation, hints } = plan;
  const isUnknown = validation !== "ok" && validation.name === "SplitKUnknownError";
  return (
    <section class="card decision" aria-label="Decision">
      <h2>The split</h2>
      <p class="number">{split ? splitTitle(split) : isUnknown ? "Unknown" : "Rejected"}</p>
      {isUnknown && (
        <>
          <p class="hint">
            No recording has this shape, and none of the steps can infer it. Only that GPU can tell.
          </p>
          {!isStrict && (
            <button
              onClick={() => {
                change({ splitk: "assume" });
              }}
            >
              Assume S = 1, with a warning
            </button>
          )}
        </>
      )}
      {validation !== "ok" && !isUnknown && <Problem>{inPageWords(validation.message)}</Problem>}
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
  const { profiles, error: tablesError } = useProfiles();
  const { m, n, k, to } = value;
  // As text, so that another M leaves the map alone.
  const options = JSON.stringify(optionsOf(value));
  const isKnown = profiles?.some(({ name }) => name === value.profile);

  const { value: plan, error } = useAsync(
    useCallback(
      async () =>
        isKnown ? mmaemu.explain(m, n, k, JSON.parse(options) as PlanOptions) : undefined,
      [m, n, k, options, isKnown],
    ),
  );
  const map = useAsync(
    useCallback(
      async (signal) => {
        if (!isKnown) return undefined;
        await pause(100, signal);
        return worker.run(
          (jobs) => jobs.mapSplits(to, n, k, JSON.parse(options) as PlanOptions),
          signal,
        );
      },
      [to, n, k, options, isKnown],
    ),
  );
  const missing =
    isKnown === false
      ? `No table here has the profile ${value.profile}. Drop its table below.`
      : undefined;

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
      <div class="row forms">
        <Form
          {...{ value, change }}
          profiles={profiles ?? []}
          problem={tablesError ?? missing ?? error}
        />
        {plan && (
          <>
            <section class="card" aria-label="Steps">
              <h2>
                How it is found <small>The first yes wins.</small>
              </h2>
              <Steps steps={plan.steps} />
            </section>
            <Decision {...{ plan, value, change }} />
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
      {isKnown && (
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
          {map.error && <p class="hint">There is no map: {map.error}</p>}
          {map.value && (
            <div class={map.pending ? "stale" : undefined} inert={map.pending}>
              <SplitMap
                stretches={map.value}
                m={m}
                onPick={(chosen) => {
                  change({ m: chosen });
                }}
              />
            </div>
          )}
        </section>
      )}
    </>
  );
}
