// The error against the length of the context, and by stage.
import * as Plot from "@observablehq/plot";
import type { JSX } from "preact";
import { useCallback } from "preact/hooks";

import { Chart, doublingAxis, symbolOf } from "../parts/chart";
import { count, percent } from "../parts/text";
import type { ContextPoint } from "./job";

const stages = {
  scoring: "The tensor core's scores",
  softmax: "Exponentials and their sum",
  rounding: "Rounding the weights",
  accumulating: "Adding up weights times V",
  casting: "The final cast",
  total: "In all",
};

export function ErrorChart(props: {
  points: ContextPoint[];
  onPick: (keys: number) => void;
}): JSX.Element {
  const { points } = props;
  const lengths = [...new Set(points.map(({ keys }) => keys))];
  const options = useCallback(
    (width: number): Plot.PlotOptions => {
      const drawn = points.filter(({ total }) => total > 0 && Number.isFinite(total));
      const channels = {
        x: "keys",
        y: "total",
        stroke: ({ side }: ContextPoint) => `var(--${side})`,
      };
      const decades = drawn.map(({ total }) => Math.log10(total));
      const least = Math.floor(Math.min(0, ...decades));
      const most = Math.ceil(Math.max(least + 1, ...decades));
      return {
        height: 280,
        marginLeft: 56,
        marginBottom: 38,
        x: doublingAxis(
          points.map(({ keys }) => keys),
          width,
          "keys in the context",
        ),
        y: {
          type: "log",
          domain: [10 ** least, 10 ** most],
          ticks: Array.from({ length: most - least + 1 }, (_, step) => 10 ** (least + step)),
          tickFormat: percent,
          tickSize: 0,
          grid: true,
          label: null,
        },
        marks: [
          Plot.line(drawn, { ...channels, z: "side" }),
          Plot.dot(drawn, {
            ...channels,
            symbol: symbolOf,
            r: 3.5,
            fill: "var(--card)",
            title: ({ side, keys, total }: ContextPoint) =>
              `${side.toUpperCase()}, ${count(keys)} keys: ${percent(total)}`,
          }),
        ],
      };
    },
    [points],
  );
  const told = points.map(
    ({ side, keys, total }) => `${side.toUpperCase()} at ${keys}: ${percent(total)}`,
  );
  const pick = (x: number): void => {
    const distance = (keys: number): number => Math.abs(Math.log(keys / x));
    props.onPick(lengths.reduce((best, keys) => (distance(keys) < distance(best) ? keys : best)));
  };
  return (
    <Chart
      label={`The error against the keys. ${told.join("; ")}`}
      options={options}
      onPick={pick}
    />
  );
}

/** The points are of one context. */
export function Stages({ points }: { points: ContextPoint[] }): JSX.Element {
  return (
    <table class="listing stages">
      <thead>
        <tr>
          <th scope="col">At {count(points[0]?.keys ?? 0)} keys</th>
          {points.map(({ side }) => (
            <th scope="col" key={side}>
              {side.toUpperCase()}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {(Object.entries(stages) as [keyof typeof stages, string][]).map(([stage, title]) => (
          <tr key={stage}>
            <th scope="row">{title}</th>
            {points.map((point) => (
              <td key={point.side}>{percent(point[stage])}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
