// The library's ulps, sorted into what the heat map and the histogram draw.

export interface UlpsSummary {
  /** Bin 0 is under one ulp, and bin i is from 2^(i-1) up to 2^i. */
  histogram: number[];
  /** Outputs that are NaN on one side only. */
  oneNan: number;
  largest: number;
  /** Where that is, row-major. */
  furthest: number;
  map: {
    rows: number;
    columns: number;
    /** Each cell stands for this many outputs down and across, and shows the furthest. */
    span: [number, number];
    bins: Uint8Array;
    /** Where that output is, row-major. */
    outputs: Int32Array;
  };
}

export const nanBin = 255;
const mostCells = 256;

export function summarize(ulps: Float64Array, m: number, n: number): UlpsSummary {
  const [down, across] = [Math.ceil(m / mostCells), Math.ceil(n / mostCells)];
  const [rows, columns] = [Math.ceil(m / down), Math.ceil(n / across)];
  const cellLargest = new Float64Array(rows * columns).fill(-1);
  const [bins, outputs] = [new Uint8Array(rows * columns), new Int32Array(rows * columns)];
  const counts = new Array<number>(nanBin + 1).fill(0);
  let [largest, furthest] = [0, 0];
  ulps.forEach((signed, index) => {
    const isNan = Number.isNaN(signed);
    const distance = isNan ? Infinity : Math.abs(signed);
    const bin = isNan ? nanBin : distance < 1 ? 0 : Math.floor(Math.log2(distance)) + 1;
    counts[bin] = (counts[bin] ?? 0) + 1;
    if (!isNan && distance > largest) [largest, furthest] = [distance, index];
    const cell = Math.floor(index / n / down) * columns + Math.floor((index % n) / across);
    if (distance > (cellLargest[cell] ?? 0))
      [cellLargest[cell], bins[cell], outputs[cell]] = [distance, bin, index];
  });
  const oneNan = counts.pop() ?? 0;
  const histogram = counts.slice(0, counts.findLastIndex((count) => count > 0) + 1);
  return {
    histogram,
    oneNan,
    largest,
    furthest,
    map: { rows, columns, span: [down, across], bins, outputs },
  };
}
