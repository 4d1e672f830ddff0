// How the error of attention grows with the context, for two builds or GPUs.
import type { AttentionPlan } from "libmmaemu";
import type { JSX } from "preact";
import { useCallback } from "preact/hooks";

import { Background } from "../jobs/background";
import { mmaemu } from "../library";
import { type AttentionCase, attentionQueries, settings, type ViewProps } from "../link/cases";
import { toFragment } from "../link/fragment";
import { SeriesKey } from "../parts/chart";
import { binder, Problem, TextField } from "../parts/fields";
import { Heading } from "../parts/share";
import { count, messageOf, percent } from "../parts/text";
import { type Outcome, pause, useAsync, useSame } from "../parts/use-async";
import { ErrorChart, Stages } from "./contexts";
import { DataForm, SideForm, sideTitle } from "./form";
import { optionsOf, type Side, sides } from "./problem";
import { programsOf } from "./programs";
import { RunningSums } from "./row";

const measurer = new Background();
const tracer = new Background();
const controls = { kernel: () => "FlashAttention-3" };

type Planned = Record<Side, { plan?: AttentionPlan; problem?: string }>;

/** A side that is refused leaves the other to be drawn. */
async function planSides(value: AttentionCase): Promise<Planned> {
  const size = Number(value.size);
  const planOf = (side: Side): Promise<Planned[Side]> =>
    mmaemu
      .explainAttention([attentionQueries, size], [value.keys, size], {
        ...optionsOf(value, side),
        format: value.inputs,
      })
      .then(
        (plan) => ({ plan }),
        (error: unknown) => ({ problem: messageOf(error, controls) }),
      );
  return { x: await planOf("x"), y: await planOf("y") };
}

/** Runs a job for the sides that can be planned, and keeps the case that its result is of. */
function useJob<Result>(
  value: AttentionCase | null,
  job: (value: AttentionCase, sides: Side[], signal: AbortSignal) => Promise<Result>,
): Outcome<{ of: AttentionCase; found: Result } | undefined> {
  return useAsync(
    useCallback(
      async (signal) => {
        if (!value) return undefined;
        const planned = await planSides(value);
        const runnable = sides.filter((side) => planned[side].plan);
        if (runnable.length === 0) throw new Error("Neither side can run; each says why below.");
        await pause(150, signal);
        return { of: value, found: await job(value, runnable, signal) };
      },
      [value, job],
    ),
  );
}

const measure = (value: AttentionCase, runnable: Side[], signal: AbortSignal) =>
  measurer.run((jobs) => jobs.measureContexts(value, runnable), signal);
const trace = (value: AttentionCase, runnable: Side[], signal: AbortSignal) =>
  tracer.run((jobs) => jobs.traceRow(value, runnable), signal);

function OpenedRow({ value, change }: ViewProps<AttentionCase>): JSX.Element {
  const row = useJob(useSame(value.at > 0 ? { ...value, keys: value.at } : null), trace);
  const bind = binder(value, change);
  const toggle = (
    <button
      onClick={() => {
        change({ at: value.at > 0 ? 0 : value.keys });
      }}
    >
      {value.at > 0 ? "Close" : "Open a row"}
    </button>
  );
  return (
    <section class="card" aria-label="One row" aria-busy={row.pending}>
      <div class="toolbar">
        <h2>One query's running sums</h2>
        {value.at > 0 && (
          <div class="fields place">
            <TextField {...bind("at", "Keys")} codec={settings.attention.at} />
            <TextField {...bind("row", "Query")} codec={settings.attention.row} />
            <TextField {...bind("column", "Column")} codec={settings.attention.column} />
          </div>
        )}
        {toggle}
      </div>
      <Problem>{row.error}</Problem>
      {value.at > 0 && row.pending && !row.value && <p class="hint">Following the row…</p>}
      <div class={row.pending ? "row halves stale" : "row halves"}>
        {row.value?.found.map((each) => (
          <RunningSums
            key={each.side}
            trace={each}
            title={sideTitle(row.value?.of ?? value, each.side)}
          />
        ))}
      </div>
    </section>
  );
}

export function AttentionView({ value, change }: ViewProps<AttentionCase>): JSX.Element {
  // Opening a row leaves the curves alone.
  const measured = useSame(value, /^(at|row|column)$/);
  const planned = useAsync(useCallback(() => planSides(measured), [measured])).value;
  const { value: curves, pending, error } = useJob(measured, measure);
  const pointsAt = (keys?: number) => curves?.found.filter((point) => point.keys === keys) ?? [];
  const longest = pointsAt(curves?.of.keys);
  const opened = pointsAt(value.at);

  return (
    <>
      <Heading
        title="Why FP8 attention fails on long contexts"
        fragment={() => toFragment("attention", value)}
        programs={() => programsOf(value)}
      >
        Hopper's FP8 tensor core keeps 13 bits of its running sum. Once thousands of keys are in
        that sum, the next ones are too small to count. vLLM's build adds each block of keys in fp32
        instead, and splitting the keys helps too.
      </Heading>
      <section class="card" aria-label="Error by context" aria-busy={pending}>
        <h2>
          The error against exact attention <small>Click the plot to open a row.</small>
        </h2>
        <div role="status" class={pending && curves ? "stale" : undefined}>
          {curves ? (
            <p class="headline">
              At {count(curves.of.keys)} keys,{" "}
              {longest
                .map(({ side, total }) => `${side.toUpperCase()} is off by ${percent(total)}`)
                .join(" and ")}
            </p>
          ) : (
            <p class="hint waiting">{pending ? "Attending to each context…" : error}</p>
          )}
        </div>
        {curves && (
          <div class={pending ? "row maps stale" : "row maps"} inert={pending}>
            <div>
              <ErrorChart
                points={curves.found}
                onPick={(at) => {
                  change({ at });
                }}
              />
              <p class="key">
                {longest.map(({ side }) => (
                  <SeriesKey key={side} side={side}>
                    {sideTitle(curves.of, side)}
                  </SeriesKey>
                ))}
              </p>
            </div>
            <Stages points={opened.length > 0 ? opened : longest} />
          </div>
        )}
      </section>
      <OpenedRow {...{ value, change }} />
      <div class="row forms">
        <DataForm {...{ value, change }} />
        {sides.map((side) => (
          <SideForm key={side} {...{ value, change, side }} {...planned?.[side]} />
        ))}
      </div>
    </>
  );
}
