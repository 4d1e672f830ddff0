import * as Plot from "@observablehq/plot";
import type { JSX } from "preact";
import { useCallback } from "preact/hooks";

import { Chart, doublingAxis, exponential, SeriesKey, symbolOf } from "../parts/chart";
import { binary, count, relative } from "../parts/text";
import type { GrowthPoint } from "./growth";
import type { Report } from "./job";

export function Histogram({ report }: { report: Report }): JSX.Element {
  const { histogram } = report;
  const first = report.of.y === "exact" ? "<1" : "0";
  const nameOf = useCallback(
    (bin: number): string => (bin === 0 ? first : binary(2 ** (bin - 1))),
    [first],
  );
  const options = useCallback(
    (width: number): Plot.PlotOptions => {
      const bins = Array.from({ length: Math.max(8, histogram.length) }, (_, bin) => bin);
      const every = Math.ceil(bins.length / (width / 42));
      const filled = histogram
        .map((outputs, bin) => ({ outputs, bin }))
        .filter(({ outputs }) => outputs > 0);
      const most = Math.max(10, ...histogram);
      return {
        height: Math.max(240, Math.min(410, 0.9 * width)),
        marginLeft: 44,
        marginBottom: 38,
        x: {
          type: "band",
          domain: bins,
          ticks: bins.filter((bin) => bin % every === 0),
          tickFormat: nameOf,
          label: "ulps apart, at least",
        },
        y: {
          type: "log",
          domain: [0.5, most],
          ticks: [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7].filter((tick) => tick <= most),
          tickFormat: "~s",
          grid: true,
          label: "outputs",
        },
        marks: [
          Plot.barY(filled, {
            x: "bin",
            y1: 0.5,
            y2: "outputs",
            fill: ({ bin }: { bin: number }) => (bin === 0 ? "var(--faint)" : "var(--lost-mark)"),
            title: ({ outputs }: { outputs: number }) => count(outputs),
          }),
        ],
      };
    },
    [histogram, nameOf],
  );
  const told = histogram.flatMap((outputs, bin) =>
    outputs > 0 ? [`${nameOf(bin)}: ${count(outputs)}`] : [],
  );
  return <Chart label={`Outputs by ulps apart. ${told.join("; ")}`} options={options} />;
}

const seriesOf = ({ side, mode }: GrowthPoint): string => `${side.toUpperCase()} ${mode}`;

export function Growth({
  points,
  measure,
}: {
  points: GrowthPoint[];
  measure: "error" | "shrinkage";
}): JSX.Element {
  const options = useCallback(
    (width: number): Plot.PlotOptions => {
      // A logarithmic axis has no place for an error of 0.
      const drawn = points.filter(
        (point) => Number.isFinite(point[measure]) && (measure !== "error" || point.error > 0),
      );
      const channels = { x: "k", y: measure, stroke: ({ side }: GrowthPoint) => `var(--${side})` };
      return {
        height: 240,
        marginLeft: 56,
        marginBottom: 38,
        x: doublingAxis(
          points.map(({ k }) => k),
          width,
          "K",
        ),
        y: {
          type: measure === "error" ? "log" : "linear",
          ticks: 5,
          tickSize: 0,
          tickFormat: exponential,
          grid: true,
          label: null,
          nice: true,
        },
        marks: [
          measure === "shrinkage" ? Plot.ruleY([0], { stroke: "var(--faint)" }) : null,
          ...(["fast", "slow"] as const).flatMap((mode) => {
            const own = drawn.filter((point) => point.mode === mode);
            const title = (point: GrowthPoint): string =>
              `${seriesOf(point)}, K = ${point.k}: ${relative(point[measure])}`;
            return [
              Plot.line(own, {
                ...channels,
                z: "side",
                strokeDasharray: mode === "slow" ? "5 4" : undefined,
              }),
              Plot.dot(own, {
                ...channels,
                symbol: symbolOf,
                r: 3.5,
                fill: "var(--card)",
                title,
              }),
            ];
          }),
        ],
      };
    },
    [points, measure],
  );
  const wholeK = points.at(-1)?.k;
  const told = points
    .filter(({ k }) => k === wholeK)
    .map((point) => `${seriesOf(point)} ${relative(point[measure])}`);
  if (points.every(({ error }) => !(error > 0))) return <p class="hint">None at any K.</p>;
  return (
    <Chart
      label={`The ${measure} against K. At K = ${wholeK ?? 0}: ${told.join("; ")}`}
      options={options}
    />
  );
}

export function GrowthKey({ points }: { points: GrowthPoint[] }): JSX.Element {
  return (
    <p class="key">
      {points
        .filter(({ k }) => k === points[0]?.k)
        .map((point) => (
          <SeriesKey key={seriesOf(point)} side={point.side} isDashed={point.mode === "slow"}>
            {seriesOf(point)}
          </SeriesKey>
        ))}
    </p>
  );
}
