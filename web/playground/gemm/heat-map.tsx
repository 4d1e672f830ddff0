// Where the outputs differ, and by how much.
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";

import { count } from "../parts/text";
import type { Report } from "./job";
import { MapCanvas } from "./map-canvas";

const moves: Partial<Record<string, [number, number]>> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

/** The bins over which the shade deepens: a few far outputs must not wash out the rest. */
function shadedBins({ histogram }: Report): [number, number] {
  const differing = histogram.slice(1).reduce((sum, each) => sum + each, 0);
  const binAt = (share: number): number => {
    let seen = 0;
    return Math.max(
      1,
      histogram.findIndex((each, bin) => bin > 0 && (seen += each) >= share * differing),
    );
  };
  const lowest = binAt(0.01);
  return [lowest, Math.max(lowest + 1, binAt(0.99))];
}

interface HeatMapProps {
  report: Report;
  place?: [row: number, column: number];
  onPick: (row: number, column: number) => void;
  onClick: (row: number, column: number) => void;
}

export function HeatMap({ report, place, onPick, onClick }: HeatMapProps): JSX.Element {
  const { map, shape } = report;
  const [lowest, highest] = shadedBins(report);
  const depths = useMemo(
    () =>
      Array.from(map.bins, (bin) => (bin === 0 ? undefined : (bin - lowest) / (highest - lowest))),
    [map, lowest, highest],
  );

  const clamp = (index: number, size: number): number =>
    Math.max(0, Math.min(size - 1, Math.floor(index)));
  const click = (event: MouseEvent & { currentTarget: Element }): void => {
    const { top, left, width, height } = event.currentTarget.getBoundingClientRect();
    const row = clamp(((event.clientY - top) / height) * map.rows, map.rows);
    const column = clamp(((event.clientX - left) / width) * map.columns, map.columns);
    const output = map.outputs[row * map.columns + column] ?? 0;
    onClick(Math.floor(output / shape.N), output % shape.N);
  };
  const press = (event: KeyboardEvent): void => {
    const move = event.key === "Enter" ? ([0, 0] as const) : moves[event.key];
    if (!move) return;
    event.preventDefault();
    if (place) onPick(clamp(place[0] + move[0], shape.M), clamp(place[1] + move[1], shape.N));
    else onPick(0, 0);
  };
  const centre = (index: number, span: number, cells: number): string =>
    `${(100 * (Math.floor(index / span) + 0.5)) / cells}%`;

  return (
    <>
      <div
        class="heat-map"
        role="application"
        aria-label="Map of the outputs. The arrow keys open one."
        tabIndex={0}
        onClick={click}
        onKeyDown={press}
      >
        <MapCanvas
          rows={map.rows}
          columns={map.columns}
          depths={depths}
          aspect={shape.N / shape.M}
        />
        {place && (
          <i
            style={{
              top: centre(place[0], map.span[0], map.rows),
              left: centre(place[1], map.span[1], map.columns),
            }}
          />
        )}
      </div>
      <p class="key">
        <span>
          <i class="swatch" /> {report.of.y === "exact" ? "under 1 ulp" : "equal"}
        </span>
        <span>
          {count(2 ** (lowest - 1))} <i class="ramp" /> {count(2 ** (highest - 1))} ulps or more
        </span>
        {map.span[0] * map.span[1] > 1 && (
          <span>each dot is the furthest of {map.span.join(" × ")}</span>
        )}
      </p>
    </>
  );
}
