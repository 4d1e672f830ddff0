// A kernel's errors, with the faulty part marked.
import type { Identification } from "libmmaemu";
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";

import { count } from "../parts/text";
import { MapCanvas } from "./map-canvas";

/** The shade deepens between these, in noises. A right kernel seldom passes 3. */
const [faintest, deepest] = [2, 64];

type Place = Identification["places"][number];

const rangeText = (noun: string, [from, to]: [number, number]): string =>
  from === to ? `${noun} ${count(from)}` : `${noun}s ${count(from)} to ${count(to)}`;

const placeText = ({ rows, columns }: Place): string =>
  `${rangeText("row", rows)}, ${rangeText("column", columns)}`;

interface ErrorMapProps {
  map: NonNullable<Identification["map"]>;
  places: Place[];
}

export function ErrorMap({ map, places }: ErrorMapProps): JSX.Element {
  const { errors, cellRows, cellColumns } = map;
  const [rows = 1, columns = 1] = errors.shape;
  const depths = useMemo(
    () =>
      Array.from(errors.data, (error) =>
        error < faintest ? undefined : Math.log(error / faintest) / Math.log(deepest / faintest),
      ),
    [errors],
  );
  /** The start and the length of the cells that hold a range. */
  const extent = ([from, to]: [number, number], span: number, cells: number): string[] => {
    const first = Math.floor(from / span);
    return [first, Math.floor(to / span) + 1 - first].map((each) => `${(100 * each) / cells}%`);
  };
  const marked = places.length > 0 ? `Marked: ${places.map(placeText).join("; ")}.` : "";
  return (
    <>
      <div class="heat-map error-map" role="img" aria-label={`Map of the errors. ${marked}`}>
        <MapCanvas
          {...{ rows, columns, depths }}
          aspect={(columns * cellColumns) / (rows * cellRows)}
        />
        {places.map((place) => {
          const [top, height] = extent(place.rows, cellRows, rows);
          const [left, width] = extent(place.columns, cellColumns, columns);
          return <b key={placeText(place)} style={{ top, height, left, width }} />;
        })}
      </div>
      <p class="key">
        <span>
          <i class="swatch" /> about the noise
        </span>
        <span>
          {faintest} <i class="ramp" /> {deepest} times the noise or more
        </span>
        {places.length > 0 && (
          <span>
            <i class="swatch faulty" /> the faulty part
          </span>
        )}
        {cellRows * cellColumns > 1 && (
          <span>
            each dot is the furthest of {cellRows} × {cellColumns}
          </span>
        )}
      </p>
    </>
  );
}
