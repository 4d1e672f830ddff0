import { plot, type PlotOptions, type ScaleOptions } from "@observablehq/plot";
import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

import { binary } from "./text";

/** One of the two things that a view compares. */
interface Series {
  side: "x" | "y";
}

export const symbolOf = ({ side }: Series): string => (side === "x" ? "circle" : "triangle");

export const exponential = (tick: number): string =>
  tick === 0 ? "0" : tick.toExponential().replace(/\.(\d\d?)\d*/, ".$1");

/** A logarithmic axis, with ticks at as many of the values' powers of two as fit the width. */
export function doublingAxis(values: number[], width: number, label: string): ScaleOptions {
  const powers = [...new Set(values)].filter((value) => Number.isInteger(Math.log2(value)));
  const every = Math.ceil(powers.length / (width / 50));
  const ticks = powers.filter((_, index) => index % every === 0);
  return { type: "log", base: 2, ticks, tickFormat: binary, label };
}

export function SeriesKey(props: Series & { isDashed?: boolean; children: string }): JSX.Element {
  return (
    <span>
      <svg
        viewBox="0 0 34 12"
        width="34"
        height="12"
        aria-hidden="true"
        style={{ stroke: `var(--${props.side})`, fill: "var(--card)" }}
        stroke-width="1.5"
      >
        <path d="M0 6h34" stroke-dasharray={props.isDashed ? "5 4" : undefined} />
        {props.side === "x" ? <circle cx="17" cy="6" r="3.5" /> : <path d="M17 1.5l4.5 8h-9z" />}
      </svg>
      {props.children}
    </span>
  );
}

interface ChartProps {
  /** What it shows, for those who cannot see it. */
  label: string;
  /** It is drawn again whenever this is another function. */
  options: (width: number) => PlotOptions;
  /** Gets the x under a click. */
  onPick?: (x: number) => void;
}

export function Chart({ label, options, onPick }: ChartProps): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const drawn = useRef<ReturnType<typeof plot> | null>(null);
  const [width, setWidth] = useState(0);

  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => {
      // A hidden view has no width, and keeps its drawing.
      if (entry?.contentRect.width) setWidth(entry.contentRect.width);
    });
    if (box.current) observer.observe(box.current);
    return () => {
      observer.disconnect();
    };
  }, []);

  useLayoutEffect(() => {
    if (width === 0) return;
    drawn.current = plot({
      width,
      style: { font: "inherit", overflow: "visible" },
      ...options(width),
    });
    drawn.current.ariaHidden = "true";
    box.current?.replaceChildren(drawn.current);
  }, [options, width]);

  const pick = ({ clientX, currentTarget }: { clientX: number; currentTarget: Element }): void => {
    const x: unknown = drawn.current
      ?.scale("x")
      ?.invert?.(clientX - currentTarget.getBoundingClientRect().left);
    if (typeof x === "number") onPick?.(x);
  };
  return (
    <div
      class={onPick ? "chart pickable" : "chart"}
      role="img"
      aria-label={label}
      ref={box}
      onClick={pick}
    />
  );
}
