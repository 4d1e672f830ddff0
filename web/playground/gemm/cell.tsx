// One output, opened: its chains, its splits and the epilogue, on each side.
import type { ChainTrace, OutputTrace, Tensor } from "libmmaemu";
import type { JSX } from "preact";
import { useCallback, useMemo, useState } from "preact/hooks";

import { codesOf, nearestCode, tensorOf } from "../library";
import { Problem } from "../parts/fields";
import { count, counted, decimal, splitTitle } from "../parts/text";
import { useAsync } from "../parts/use-async";
import { BitsKey, columnsFor } from "../trace/bits";
import { type Chain, tracePage } from "../trace/chain";
import { Diagram, Stepper } from "../trace/diagram";
import { Epilogue } from "../trace/epilogue";
import { SumOrder } from "../trace/sum-order";
import type { Cell, Report } from "./job";
import { type Side, targetTitle } from "./options";
import { SideMark } from "./side-form";

function chainOf({ plan, a, b }: OutputTrace, { kRanges }: ChainTrace, start = 0): Chain {
  const ks = kRanges.flatMap(([begin, end]) =>
    Array.from({ length: end - begin }, (_, index) => begin + index),
  );
  const gather = (line: Tensor): Tensor => {
    const codes = codesOf(line);
    return tensorOf(
      ks.map((k) => codes[k] ?? 0),
      line.format,
    );
  };
  return {
    a: gather(a),
    b: gather(b),
    // Block-wise scales meet a chain only once it has ended.
    scales:
      a.blockScales && b.blockScales && !plan.recipe.startsWith("blockwise")
        ? { a: a.blockScales, b: b.blockScales, recipe: plan.recipe }
        : undefined,
    // Where chains restart, the start is added to their results instead.
    c: plan.chunk === 0 ? nearestCode(start, "fp32") : 0,
    accumulator: "fp32",
    preset: plan.preset,
    unit: plan.unit,
    kOf: (index) => ks[index] ?? 0,
  };
}

function rangesText({ kRanges }: ChainTrace): string {
  const texts = kRanges.map(([begin, end]) => `${begin}–${end - 1}`);
  return (texts.length > 3 ? [...texts.slice(0, 2), "…", texts.at(-1)] : texts).join(", ");
}

function ChainSteps({ chain }: { chain: Chain }): JSX.Element {
  const [wanted, setBlock] = useState(0);
  const blocks = Math.ceil(chain.a.data.length / chain.unit.block);
  const block = Math.min(wanted, blocks - 1);
  const { value: page, error } = useAsync(
    useCallback(() => tracePage(chain, block * chain.unit.block), [chain, block]),
  );
  return (
    <>
      <Stepper label="Block" index={block} length={blocks} onChange={setBlock} />
      <Problem>{error}</Problem>
      {page && <Diagram page={page} columns={columnsFor([page])} />}
    </>
  );
}

function Chains({ trace, start }: { trace: OutputTrace; start?: number }): JSX.Element | null {
  const [wanted, setIndex] = useState(0);
  const chains = useMemo(
    () => trace.splits.flatMap((split, owner) => split.chains.map((traced) => ({ owner, traced }))),
    [trace],
  );
  const index = Math.min(wanted, chains.length - 1);
  const chosen = chains[index];
  const chain = useMemo(
    () => chosen && chainOf(trace, chosen.traced, start),
    [trace, chosen, start],
  );
  if (!chosen || !chain) return null;
  return (
    <>
      <Stepper label="Chain" index={index} length={chains.length} onChange={setIndex} />
      <dl class="ledger chain">
        <dt>{trace.plan.sparseA ? "stored elements" : "k"}</dt>
        <dd>{rangesText(chosen.traced)}</dd>
        <dt>exact sum</dt>
        <dd>{decimal(chosen.traced.exact)}</dd>
        <dt>chain's result</dt>
        <dd>{decimal(chosen.traced.result)}</dd>
        <dt>p{chosen.owner} so far</dt>
        <dd>{decimal(chosen.traced.sum)}</dd>
      </dl>
      <ChainSteps chain={chain} />
    </>
  );
}

function SideTrace({
  side,
  trace,
  title,
  start,
}: {
  side: Side;
  trace: OutputTrace;
  title: string;
  start?: number;
}): JSX.Element {
  return (
    <section class="trace" aria-label={`Trace of ${side.toUpperCase()}`}>
      <h3>
        <SideMark side={side} /> {title}
      </h3>
      <p class="number">
        {decimal(trace.value)} <small>{trace.bits}</small>
      </p>
      <div>
        <h4>Epilogue</h4>
        <Epilogue trace={trace} />
      </div>
      <div>
        <h4>
          Splits <small>{splitTitle(trace.plan.split)}</small>
        </h4>
        <div class="scrolling" tabIndex={0} role="group" aria-label="Partial sums and their order">
          <dl class="ledger partials">
            {trace.splits.flatMap(({ chains, partial }, split) => [
              <dt key={`name${split}`}>
                p{split}, {counted(chains.length, "chain")}
              </dt>,
              <dd key={split}>{decimal(partial)}</dd>,
            ])}
          </dl>
          {trace.splits.length > 1 && (
            <>
              <p class="hint">
                The running total,{" "}
                {trace.plan.split.merge === "wide"
                  ? "in fp32"
                  : "of partial sums rounded to the output's type"}
                :
              </p>
              <SumOrder trace={trace} />
            </>
          )}
        </div>
      </div>
      <div>
        <h4>Chains</h4>
        {start !== undefined && <p class="hint">The accumulator starts at {decimal(start)}.</p>}
        <Chains {...{ trace, start }} />
      </div>
    </section>
  );
}

export function CellDetails({ cell, report }: { cell: Cell; report: Report }): JSX.Element {
  return (
    <section class="card cell" aria-label="One output">
      <div class="toolbar">
        <h2>
          Output [{count(cell.row)}, {count(cell.column)}]{" "}
          <small>
            exactly <span class="mono">{decimal(cell.exact)}</span>
          </small>
        </h2>
        <BitsKey />
      </div>
      <div class="traces">
        {cell.traces.map(([side, trace]) => (
          <SideTrace
            key={side}
            {...{ side, trace }}
            start={cell.start}
            title={targetTitle(report.of[side])}
          />
        ))}
      </div>
    </section>
  );
}
