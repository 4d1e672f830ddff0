import { plot, type PlotOptions } from "@observablehq/plot";
import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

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
