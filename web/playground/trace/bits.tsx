// A number drawn as its bits. Which of them are kept is the library's word, not worked out here.
import type { JSX } from "preact";

import type { Page } from "./chain";

/** The powers of two that make up a value, highest first. */
function powersIn(value: number): number[] {
  if (value === 0 || !Number.isFinite(value)) return [];
  const [whole = "", fraction = ""] = Math.abs(value).toString(2).split(".");
  return [...(whole + fraction).matchAll(/1/g)].map(({ index }) => whole.length - 1 - index);
}

/** How many places a diagram has above and below each step's exponent. */
export interface Columns {
  above: number;
  below: number;
}

/** The same for diagrams that stand side by side, so that their cuts can be compared. */
export function columnsFor(pages: Page[]): Columns {
  const widestCut = Math.max(1, ...pages.map(({ unit }) => unit.term || unit.result));
  const columns = { above: 1, below: Math.max(widestCut + 3, 24) };
  for (const { exponent, terms, parts, sum } of pages.flatMap(({ steps }) => steps)) {
    if (exponent === null) continue;
    for (const power of [sum, ...[...terms, ...parts].map(({ value }) => value)].flatMap(
      powersIn,
    )) {
      columns.above = Math.max(columns.above, power - exponent);
      columns.below = Math.max(columns.below, Math.min(exponent - power, widestCut + 10));
    }
  }
  return columns;
}

interface BitsProps {
  value: number;
  kept: number;
  exponent: number;
  /** The power of two after which the cut is drawn, if there is one. */
  lastPlace: number | null;
  /** By a floor or a rounding. It is then still the bits past the cut that are drawn as lost. */
  mayGrow: boolean;
  columns: Columns;
}

export function Bits({
  value,
  kept,
  exponent,
  lastPlace,
  mayGrow,
  columns,
}: BitsProps): JSX.Element {
  const width = columns.above + 1 + columns.below;
  const cut = lastPlace === null ? Infinity : columns.above + 1 + exponent - lastPlace;
  const placesOf = (number: number): number[] =>
    powersIn(number).map((power) => exponent + columns.above - power);
  const ones = placesOf(value);
  const keptOnes = mayGrow ? ones.filter((x) => x < cut) : placesOf(kept);
  const [first = 0, last = -1] = [ones[0], ones.at(-1)];

  const paths = { zero: "", kept: "", lost: "" };
  for (let x = Math.max(first, 0); x <= Math.min(last, width - 1); x++) {
    const kind = ones.includes(x) ? (keptOnes.includes(x) ? "kept" : "lost") : "zero";
    if (kind === "zero") paths.zero += `M${x + 0.3} 7h.4v2h-.4z`;
    if (kind === "kept") paths.kept += `M${x + 0.08} 2h.84v12h-.84z`;
    if (kind === "lost") paths.lost += `M${x + 0.15} 4.5l.7 7m0 -7l-.7 7`;
  }
  // An arrowhead stands for bits past the edge.
  if (last >= width)
    paths[keptOnes.includes(last) ? "kept" : "lost"] += `M${width + 0.15} 4l.7 4l-.7 4z`;

  return (
    <svg class="bits" viewBox={`0 0 ${width + 1} 16`} preserveAspectRatio="none" aria-hidden="true">
      <rect class="window" width={Math.min(cut, width + 1)} height="16" />
      {cut <= width && <path class="cut" d={`M${cut} 0v16`} />}
      <path class="zero" d={paths.zero} />
      <path class="kept" d={paths.kept} />
      <path class="lost" d={paths.lost} />
    </svg>
  );
}

export function BitsKey(): JSX.Element {
  const sample = (kind: string, path: string): JSX.Element => (
    <svg class="bits sample" viewBox="0 0 10 16" aria-hidden="true">
      <path class={kind} d={path} />
    </svg>
  );
  return (
    <p class="key">
      <span>{sample("kept", "M1 2h8v12h-8z")} a 1 bit that is kept</span>
      <span>{sample("lost", "M2 4.5l6 7m0 -7l-6 7")} a 1 bit that is lost</span>
      <span>{sample("cut", "M5 0v16")} the cut</span>
    </p>
  );
}
