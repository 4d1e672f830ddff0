// The dots of a map of outputs.
import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

/** Reads on both themes. Only its opacity carries the distance. */
const ink = [226, 102, 26];

interface MapCanvasProps {
  rows: number;
  columns: number;
  /** Row-major shades, which deepen from 0 to 1. A dot that has none is clear. */
  depths: (number | undefined)[];
  /** The output's columns over its rows. */
  aspect: number;
}

export function MapCanvas({ rows, columns, depths, aspect }: MapCanvasProps): JSX.Element {
  const canvas = useRef<HTMLCanvasElement>(null);
  useLayoutEffect(() => {
    const image = new ImageData(columns, rows);
    depths.forEach((depth, cell) => {
      if (depth === undefined) return;
      image.data.set([...ink, 255 * (0.33 + 0.67 * Math.min(1, Math.max(0, depth)))], 4 * cell);
    });
    canvas.current?.getContext("2d")?.putImageData(image, 0, 0);
  }, [rows, columns, depths]);
  return (
    <canvas
      ref={canvas}
      width={columns}
      height={rows}
      style={{ aspectRatio: Math.min(6, Math.max(1.5, aspect)) }}
    />
  );
}
