// Each product lined up under its block's exponent.
import type { TraceValue } from "libmmaemu";
import { Fragment, type JSX } from "preact";

import { brief, count, decimal } from "../parts/text";
import { Bits, type Columns } from "./bits";
import { type DrawnStep, isCut, type Page } from "./chain";

interface Row extends TraceValue {
  label: string;
  kind: string;
  /** Of a part. */
  name?: string;
}

const verbs = { none: "", cut: "cut", floor: "floored", nearest: "rounded", flush: "flushed" };

/** A long run of equal terms becomes its first three, and a row that counts the rest. */
function folded(rows: Row[]): (Row | number)[] {
  const runs: Row[][] = [];
  for (const row of rows) {
    const run = runs.at(-1);
    if (run?.[0]?.value === row.value && run[0].kind === row.kind) run.push(row);
    else runs.push([row]);
  }
  return runs.flatMap((run) => (run.length > 8 ? [...run.slice(0, 3), run.length - 3] : run));
}

/** The terms of a part come just before it. */
function rowsOf(step: DrawnStep, page: Page, isMarked?: (k: number) => boolean): Row[] {
  const isAmd = page.unit.family !== "nvidia";
  const lastPlace = isAmd ? null : (step.terms[0]?.lastPlace ?? null);
  const whole = (label: string, value: number, kind: string): Row => ({
    ...{ label, value, kept: value, kind, lastPlace },
    rounding: "none",
  });
  const termsOf = (part: number | null): Row[] =>
    step.terms
      .filter((term) => term.value !== 0 && term.part === part)
      .map((term) => ({
        ...term,
        label: term.k === null ? "c" : String(term.k),
        kind: term.k !== null && isMarked?.(term.k) ? "term marked" : "term",
      }));
  const rows = [
    ...termsOf(null),
    ...step.parts.flatMap((part, index) => [
      ...termsOf(index),
      ...(part.value === 0 ? [] : [{ ...part, label: "Σ", kind: "part" }]),
    ]),
  ];
  if (!Object.is(step.sum, step.stored)) {
    const sum = whole("sum", step.sum, "sum");
    rows.push(page.rounds ? sum : { ...sum, kept: step.result, rounding: "cut" });
  }
  if (step.lateC) rows.push(whole("+ c", step.lateC, "term"));
  return [...rows, whole("=", step.stored, "stored")];
}

function Treatment({ row }: { row: Row }): JSX.Element {
  const { name, rounding, lastPlace } = row;
  return (
    <tr class="treatment">
      <td colSpan={3}>
        {name}
        {(isCut(row) || lastPlace !== null) && `, ${verbs[rounding]}`}
        {lastPlace !== null && (
          <>
            {" "}
            at 2<sup>{lastPlace}</sup>
          </>
        )}
      </td>
    </tr>
  );
}

interface DiagramProps {
  page: Page;
  columns: Columns;
  isMarked?: (k: number) => boolean;
}

function Step({ step, page, columns, isMarked }: DiagramProps & { step: DrawnStep }): JSX.Element {
  const { exponent } = step;
  const isAmd = page.unit.family !== "nvidia";
  const products = step.terms.filter(({ k, value }) => k !== null && value !== 0);
  const cut = (isAmd ? [...step.terms, ...step.parts] : products).filter(isCut).length;
  return (
    <table class="step">
      <caption>
        <b>
          Block {count(step.block + 1)} of {count(page.blocks)}
        </b>
        {exponent === null ? (
          <span>has NaN or Inf</span>
        ) : (
          <span>
            top 2<sup>{exponent}</sup>
            {!isAmd && (
              <>
                , cut at 2<sup>{exponent - page.unit.term}</sup>
              </>
            )}
          </span>
        )}
        <span class={cut > 0 ? "tally losing" : "tally"}>
          {isAmd ? `${cut} shortened` : `${cut} of ${products.length} cut`}
        </span>
      </caption>
      <tbody>
        {folded(rowsOf(step, page, isMarked)).map((row, index) => {
          if (typeof row === "number") {
            return (
              <tr key={index} class="more">
                <td colSpan={3}>and {row} more like it</td>
              </tr>
            );
          }
          const fate = isCut(row) ? `${verbs[row.rounding]} to ${decimal(row.kept)}` : "kept whole";
          return (
            <Fragment key={index}>
              {row.name && <Treatment row={row} />}
              <tr class={row.kind} title={`${decimal(row.value)}, ${fate}`}>
                <th scope="row">{row.label}</th>
                <td class="value">{brief(row.value)}</td>
                <td>
                  {exponent !== null && (
                    <Bits
                      value={row.value}
                      kept={row.kept}
                      lastPlace={row.lastPlace}
                      mayGrow={row.rounding === "floor" || row.rounding === "nearest"}
                      {...{ exponent, columns }}
                    />
                  )}
                  <span class="unseen">{fate}</span>
                </td>
              </tr>
            </Fragment>
          );
        })}
      </tbody>
    </table>
  );
}

export function Diagram(props: DiagramProps): JSX.Element {
  return (
    <div class="diagram">
      {props.page.steps.map((step, index) => (
        <Step key={index} step={step} {...props} />
      ))}
    </div>
  );
}

interface StepperProps {
  label: string;
  /** Counted from 0. */
  index: number;
  length: number;
  onChange: (index: number) => void;
}

export function Stepper({ label, index, length, onChange }: StepperProps): JSX.Element | null {
  if (length <= 1) return null;
  // A disabled button would drop the keyboard's focus at either end.
  const move = (name: string, sign: string, to: number): JSX.Element => {
    const isPossible = to >= 0 && to < length;
    return (
      <button
        class="icon"
        aria-label={`${name} ${label.toLowerCase()}`}
        aria-disabled={!isPossible}
        onClick={() => {
          if (isPossible) onChange(to);
        }}
      >
        {sign}
      </button>
    );
  };
  return (
    <div class="stepper">
      {/* As wide as at the last, or the slider would shift under the finger. */}
      <span data-widest={`${label} ${count(length)} of ${count(length)}`}>
        {label} {count(index + 1)} of {count(length)}
      </span>
      {move("Previous", "‹", index - 1)}
      <input
        type="range"
        aria-label={label}
        min="1"
        max={length}
        value={index + 1}
        onInput={({ currentTarget }) => {
          onChange(currentTarget.valueAsNumber - 1);
        }}
      />
      {move("Next", "›", index + 1)}
    </div>
  );
}
