// One query's running sums, block by block.
import * as Plot from "@observablehq/plot";
import type { JSX } from "preact";
import { useCallback, useMemo } from "preact/hooks";

import { Chart, SeriesKey } from "../parts/chart";
import { brief, count, counted, percent } from "../parts/text";
import type { SideTrace } from "./job";

const listedBlocks = 6;

export function RunningSums({ trace, title }: { trace: SideTrace; title: string }): JSX.Element {
  const { side, blocks } = trace;
  const steps = useMemo(() => {
    let taken = 0;
    return blocks.map((block) => ({ ...block, taken: (taken += block.keys) }));
  }, [blocks]);
  const options = useCallback((): Plot.PlotOptions => {
    const line = { x: "taken", z: "split", stroke: `var(--${side})` };
    return {
      height: 220,
      marginLeft: 56,
      marginBottom: 38,
      x: { label: "keys taken", tickFormat: "~s", ticks: 5, zero: true },
      y: { label: null, tickFormat: "~s", ticks: 5, tickSize: 0, grid: true, zero: true },
      marks: [
        Plot.line(steps, { ...line, y: "exact", strokeDasharray: "5 4" }),
        Plot.line(steps, { ...line, y: "accumulator" }),
        // A split of one block has no line.
        steps.length <= 64 ? Plot.dot(steps, { ...line, y: "accumulator", r: 2 }) : null,
      ],
    };
  }, [steps, side]);
  const every = Math.ceil(steps.length / listedBlocks);
  const listed = steps.filter(
    (_, index) => index === 0 || (steps.length - 1 - index) % every === 0,
  );
  const hasSplits = steps.some(({ split }) => split > 0);
  return (
    <div class="running">
      <h3>{title}</h3>
      <p>
        The output is <b>{brief(trace.value)}</b>, where exact attention gives {brief(trace.exact)}.
      </p>
      <Chart
        label="The accumulator against the keys taken; the table has its values."
        options={options}
      />
      <p class="key">
        <SeriesKey side={side}>the accumulator</SeriesKey>
        <SeriesKey side={side} isDashed>
          the same products, added exactly
        </SeriesKey>
      </p>
      <p class="hint">
        The sums drop where a larger score rescales them. Blocks run from the last key to the first
        {hasSplits && ", and each split starts from 0"}. Here are {listed.length} of{" "}
        {counted(steps.length, "block")}.
      </p>
      <div
        class="scrolling"
        tabIndex={0}
        role="group"
        aria-label={`The blocks of ${side.toUpperCase()}`}
      >
        <table class="listing stages">
          <thead>
            <tr>
              {[
                "From key",
                "Largest score",
                "Sum of weights",
                "Accumulator",
                "Exact",
                "Row's error",
              ].map((heading) => (
                <th scope="col" key={heading}>
                  {heading}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {listed.map(({ firstKey, maximum, sum, accumulator, exact, error }) => (
              <tr key={firstKey}>
                <th scope="row">{count(firstKey)}</th>
                {[maximum, sum, accumulator, exact].map((each, index) => (
                  <td key={index}>{brief(each)}</td>
                ))}
                <td>{percent(error)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </div>
  );
}
