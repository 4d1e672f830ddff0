// The split over M, and how each size is known.
import * as Plot from "@observablehq/plot";
import type { JSX } from "preact";
import { useCallback, useMemo } from "preact/hooks";

import { Chart } from "../parts/chart";
import { counted, percent } from "../parts/text";
import { sizes, splitOf } from "./answer";
import { knowledge, type Range, type Stretch } from "./job";

const fill = ({ known }: Stretch): string => `var(--${known})`;
const span = { x1: "from", x2: ({ to }: Stretch) => to + 1 };
const title = (stretch: Stretch): string => `M = ${sizes(stretch)}: ${splitOf(stretch)}`;

interface MapProps {
  ranges: Range[];
  m: number;
  onPick: (m: number) => void;
}

export function SplitMap({ ranges, m, onPick }: MapProps): JSX.Element {
  const stretches = useMemo(() => ranges.flatMap((range) => range.stretches), [ranges]);
  const last = stretches.at(-1)?.to ?? 1;
  const frame = useCallback(
    (width: number) => {
      const powers = Array.from(
        { length: Math.floor(Math.log2(last)) + 1 },
        (_, power) => 2 ** power,
      );
      const every = Math.ceil(powers.length / (width / 60));
      const x = {
        type: "log" as const,
        base: 2,
        domain: [1, last + 1],
        ticks: powers.filter((_, index) => index % every === 0),
        tickFormat: "d",
      };
      const cursor =
        m <= last ? Plot.ruleX([Math.sqrt(m * (m + 1))], { strokeDasharray: "3 3" }) : null;
      return { x, cursor, margins: { marginLeft: 72, marginRight: 16 } };
    },
    [last, m],
  );
  const counts = useCallback(
    (width: number): Plot.PlotOptions => {
      const { x, cursor, margins } = frame(width);
      const most = Math.max(2, ...stretches.map(({ S }) => S ?? 0));
      const bars = stretches.filter(({ S }) => S !== null);
      return {
        ...margins,
        height: 160,
        marginBottom: 6,
        x: { ...x, axis: null },
        y: {
          domain: [0, most],
          ticks: Math.min(most, 4),
          tickFormat: "d",
          grid: true,
          label: "splits, S",
        },
        marks: [
          Plot.rectY(bars, { ...span, y: "S", fill, stroke: fill, strokeWidth: 0.75, title }),
          cursor,
          cursor &&
            Plot.text([m], {
              x: () => Math.sqrt(m * (m + 1)),
              frameAnchor: "top",
              dy: -15,
              text: () => `M = ${m}`,
            }),
        ],
      };
    },
    [stretches, frame, m],
  );
  const lanes = useCallback(
    (width: number): Plot.PlotOptions => {
      const { x, cursor, margins } = frame(width);
      const domain = knowledge.filter(
        (name) =>
          ["recorded", "inferred", "unknown"].includes(name) ||
          stretches.some(({ known }) => known === name),
      );
      return {
        ...margins,
        height: 44 + 22 * domain.length,
        marginTop: 4,
        marginBottom: 40,
        x: { ...x, label: "batch size, M" },
        y: { type: "band", domain, label: null, tickSize: 0, padding: 0.3 },
        marks: [
          Plot.barX(domain, {
            x1: () => 1,
            x2: () => last + 1,
            y: (name: string) => name,
            fill: "var(--well)",
          }),
          Plot.barX(stretches, {
            ...span,
            y: "known",
            fill,
            stroke: fill,
            strokeWidth: 0.75,
            title,
          }),
          cursor,
        ],
      };
    },
    [stretches, frame, last],
  );
  const pick = (x: number): void => {
    // A recorded size may be a hair's breadth wide, so a click near one chooses it.
    const clicked = Math.max(1, Math.min(last, Math.floor(x)));
    const [nearest] = stretches
      .filter(({ known }) => known === "recorded")
      .map(({ from, to }) => Math.max(from, Math.min(to, clicked)))
      .filter((size) => Math.abs(size - clicked) < 0.04 * clicked)
      .sort((one, other) => Math.abs(one - clicked) - Math.abs(other - clicked));
    onPick(nearest ?? clicked);
  };
  return (
    <>
      <Chart
        label="The number of splits at each M. The table below has the same."
        options={counts}
        onPick={pick}
      />
      <Chart
        label="Whether each M is recorded, inferred or unknown. The table below has the same."
        options={lanes}
        onPick={pick}
      />
      <details>
        <summary>As a table of {counted(ranges.length, "range")}</summary>
        <table class="listing ranges">
          <thead>
            <tr>
              <th>M</th>
              <th>Split</th>
              <th>Known as</th>
              <th>Outputs that change</th>
            </tr>
          </thead>
          <tbody>
            {ranges.map((range) => (
              <tr key={range.from}>
                <th scope="row">
                  <button
                    class="link"
                    onClick={() => {
                      onPick(range.from);
                    }}
                  >
                    {sizes(range)}
                  </button>
                </th>
                <td>{splitOf(range)}</td>
                <td>
                  {knowledge
                    .filter((name) => range.stretches.some(({ known }) => known === name))
                    .join(" or ")}
                </td>
                <td>{range.changedShare !== null && percent(range.changedShare)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </details>
    </>
  );
}
