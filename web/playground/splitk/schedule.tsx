// Which tiles of K each split owns, and the order in which their sums are added.
import * as Plot from "@observablehq/plot";
import type { Schedule } from "libmmaemu";
import type { JSX } from "preact";
import { useCallback } from "preact/hooks";

import { Chart } from "../parts/chart";
import { count, counted } from "../parts/text";
import { addendName } from "../trace/sum-order";

/** More of either would be a blur. */
const mostSplits = 64;
const mostTiles = 512;

export function Ownership({ schedule, k }: { schedule: Schedule; k: number }): JSX.Element {
  const { tile, splits } = schedule;
  const options = useCallback(
    (width: number): Plot.PlotOptions => {
      const shown = splits.slice(0, mostSplits);
      const byTile = k / tile <= Math.min(mostTiles, width / 4);
      const pieces = shown.flatMap(({ kRanges }, split) =>
        (kRanges ?? []).flatMap(([begin, end]) => {
          const step = byTile ? tile : end - begin;
          const starts = Array.from(
            { length: Math.ceil((end - begin) / step) },
            (_, index) => begin + index * step,
          );
          return starts.map((from) => ({
            split: `p${split}`,
            from,
            to: Math.min(from + step, end),
          }));
        }),
      );
      const domain = shown.map((_, split) => `p${split}`);
      const spacing = 2 ** Math.ceil(Math.log2(Math.max(1, k / (width / 80))));
      return {
        height: 48 + domain.length * (domain.length > 8 ? 15 : 28),
        marginTop: 4,
        marginBottom: 40,
        marginLeft: 36,
        x: {
          domain: [0, k],
          ticks: Array.from({ length: Math.floor(k / spacing) + 1 }, (_, index) => index * spacing),
          tickFormat: "d",
          label: "k",
        },
        y: { type: "band", domain, label: null, tickSize: 0, padding: 0.2 },
        marks: [
          Plot.barX(domain, {
            x1: () => 0,
            x2: () => k,
            y: (name: string) => name,
            fill: "var(--well)",
          }),
          Plot.barX(pieces, {
            x1: "from",
            x2: "to",
            y: "split",
            fill: "var(--kept)",
            insetRight: byTile ? 1 : 0,
            title: ({ from, to }: { from: number; to: number }) => `k = ${from} to ${to - 1}`,
          }),
        ],
      };
    },
    [splits, tile, k],
  );
  const told = splits
    .slice(0, mostSplits)
    .map(({ firstTile, tileStride, size }, split) =>
      size === 0
        ? `p${split} owns nothing`
        : `p${split} owns ${counted(size, "element")}, from tile ${firstTile} in steps of ${tileStride}`,
    );
  if (splits[0]?.kRanges === null)
    return <p class="hint">There are too many tiles to draw. {told.join("; ")}.</p>;
  return (
    <>
      <Chart label={told.join("; ")} options={options} />
      {splits.length > mostSplits && (
        <p class="hint">
          The first {mostSplits} of {count(splits.length)} splits.
        </p>
      )}
    </>
  );
}

export function Order({ schedule: { order } }: { schedule: Schedule }): JSX.Element {
  if (order.length === 1) return <p class="hint">K is not split, so p0 is the accumulator.</p>;
  return (
    <>
      <ol class="order">
        {order.slice(0, mostSplits).map((splits, index) => (
          <li key={index}>{addendName(splits)}</li>
        ))}
        {order.length > mostSplits && <li>…</li>}
      </ol>
      <p class="hint">From the left, and each addition rounds to fp32.</p>
    </>
  );
}
