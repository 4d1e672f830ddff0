// Each product lined up under its block's exponent.
import type { JSX } from "preact";

import { brief, count, decimal } from "../parts/text";
import { Bits, type Columns } from "./bits";
import { type DrawnStep, isCut, type Page } from "./chain";

interface Row {
  label: string;
  value: number;
  kept: number;
  kind: string;
}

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

function rowsOf(step: DrawnStep, rounds: boolean, isMarked?: (k: number) => boolean): Row[] {
  const whole = (label: string, value: number, kind: string): Row => ({
    label,
    value,
    kept: value,
    kind,
  });
  const rows = step.terms
    .filter(({ value }) => value !== 0)
    .map(({ k, value, kept }) => ({
      label: k === null ? "c" : String(k),
      value,
      kept,
      kind: k !== null && isMarked?.(k) ? "term marked" : "term",
    }));
  if (!Object.is(step.sum, step.stored)) {
    rows.push({
      label: "sum",
      value: step.sum,
      kept: rounds ? step.sum : step.result,
      kind: "sum",
    });
  }
  if (step.lateC) rows.push(whole("+ c", step.lateC, "term"));
  return [...rows, whole("=", step.stored, "stored")];
}

interface DiagramProps {
  page: Page;
  columns: Columns;
  isMarked?: (k: number) => boolean;
}

function Step({ step, page, columns, isMarked }: DiagramProps & { step: DrawnStep }): JSX.Element {
  const { exponent } = step;
  const termBits = page.unit.term;
  const products = step.terms.filter(({ k, value }) => k !== null && value !== 0);
  const cut = products.filter(isCut).length;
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
            top 2<sup>{exponent}</sup>, cut at 2<sup>{exponent - termBits}</sup>
          </span>
        )}
        <span class={cut > 0 ? "tally losing" : "tally"}>
          {cut} of {products.length} cut
        </span>
      </caption>
      <tbody>
        {folded(rowsOf(step, page.rounds, isMarked)).map((row, index) => {
          if (typeof row === "number") {
            return (
              <tr key={index} class="more">
                <td colSpan={3}>and {row} more like it</td>
              </tr>
            );
          }
          const fate = isCut(row) ? `cut to ${decimal(row.kept)}` : "kept whole";
          return (
            <tr key={index} class={row.kind} title={`${decimal(row.value)}, ${fate}`}>
              <th scope="row">{row.label}</th>
              <td class="value">{brief(row.value)}</td>
              <td>
                {exponent !== null && (
                  <Bits value={row.value} kept={row.kept} {...{ exponent, termBits, columns }} />
                )}
                <span class="unseen">{fate}</span>
              </td>
            </tr>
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
