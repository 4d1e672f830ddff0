// a, b and c.
import type { Format } from "libmmaemu";
import type { ComponentChildren, JSX } from "preact";
import { useId, useState } from "preact/hooks";

import { formatsOf, valueOf, valuesOf } from "../library";
import { type InstructionCase, mostProducts, mostRowLength, type ViewProps } from "../link/cases";
import { options, Problem, useEntry } from "../parts/fields";
import { count, decimal, messageOf } from "../parts/text";
import { pageLength } from "../trace/chain";
import { BitEditor } from "./bit-editor";
import { type Reading, readRow, readValue } from "./reading";

export interface Place {
  row: "a" | "b" | "c";
  k: number;
}

interface EditorProps extends ViewProps<InstructionCase> {
  selected: Place;
  select: (place: Place) => void;
  /** What rounding changed in the last edit. */
  note: string;
  /** `change`, for an edit that may have been rounded. */
  edit: (changes: Partial<InstructionCase>, note: string) => void;
}

const nameOf = ({ row, k }: Place): string => (row === "c" ? row : `${row}[${k}]`);

function formatOf({ inputs, accumulator }: InstructionCase, row: Place["row"]): Format {
  return row === "c" ? accumulator : formatsOf(inputs)[`${row}Format`];
}

function withCode(
  value: InstructionCase,
  { row, k }: Place,
  code: number,
): Partial<InstructionCase> {
  return row === "c" ? { c: code } : { [row]: value[row].with(k, code) };
}

/** The other row is cut or filled with zeros to match. */
function pasteRow({ value, edit }: EditorProps, row: "a" | "b", text: string): void {
  const { codes, note }: Reading = readRow(text, formatOf(value, row), row);
  const other = row === "a" ? "b" : "a";
  const notes = [note];
  if (codes.length !== value[other].length) {
    notes.push(
      `${other} now has ${count(codes.length)} values too${codes.length > value[other].length ? "; the new ones are 0" : `; its last ${count(value[other].length - codes.length)} are dropped`}.`,
    );
  }
  const matched = codes.map((_, k) => value[other][k] ?? 0);
  edit({ [row]: codes, [other]: matched, repeat: 1, at: 0 }, notes.join(" ").trim());
}

/** In full if that fits. Otherwise with enough digits to give the same code. */
function cellText(number: number, format: Format): string {
  const full = decimal(number);
  return full.length <= 11 || format === "fp32" ? full : number.toExponential(4);
}

function Cell(props: EditorProps & { place: Place; number: number }): JSX.Element {
  const { value, edit, selected, select, place, number } = props;
  const name = nameOf(place);
  const { error, errorId, input } = useEntry(
    cellText(number, formatOf(value, place.row)),
    (text) => {
      const { codes, note } = readValue(text, formatOf(value, place.row), name);
      edit(withCode(value, place, codes[0] ?? 0), note);
    },
  );
  return (
    <>
      <input
        type="text"
        class={`${place.row}${name === nameOf(selected) ? " selected" : ""}`}
        aria-label={name}
        title={decimal(number)}
        onFocus={() => {
          select(place);
        }}
        {...input}
      />
      <Problem id={errorId}>{error && `${name}: ${error}`}</Problem>
    </>
  );
}

function Paste(props: EditorProps): JSX.Element {
  const [text, setText] = useState("");
  const [error, setError] = useState<string>();
  const id = useId();
  const use = (row: "a" | "b") => () => {
    try {
      pasteRow(props, row, text);
      setError(undefined);
    } catch (problem) {
      setError(messageOf(problem));
    }
  };
  return (
    <details class="paste">
      <summary>Paste a row</summary>
      <textarea
        aria-label="A row of numbers"
        placeholder="0.1, 2.5, -3  or  0x3C 0x40"
        rows={3}
        spellcheck={false}
        aria-invalid={error !== undefined}
        aria-describedby={error && id}
        value={text}
        onInput={({ currentTarget }) => {
          setText(currentTarget.value);
        }}
      />
      <Problem id={id}>{error}</Problem>
      <div class="actions">
        <button onClick={use("a")}>Use as a</button>
        <button onClick={use("b")}>Use as b</button>
      </div>
    </details>
  );
}

export function Editor(props: EditorProps & { children: ComponentChildren }): JSX.Element {
  const { value, change, select, note } = props;
  const { length } = value.a;
  const first = length <= pageLength ? 0 : Math.min(value.at % length, length - pageLength);
  const [a, b] = (["a", "b"] as const).map((row) =>
    valuesOf(value[row].slice(first, first + pageLength), formatOf(value, row)),
  ) as [number[], number[]];

  const c: Place = { row: "c", k: 0 };
  const places = a.flatMap((_, index): Place[] => [
    { row: "a", k: first + index },
    { row: "b", k: first + index },
  ]);
  if (value.sum === "chain") places.unshift(c);
  const find = (name: string): Place =>
    places.find((place) => nameOf(place) === name) ?? { row: "a", k: first };
  const selected = find(nameOf(props.selected));
  const code = selected.row === "c" ? value.c : (value[selected.row][selected.k] ?? 0);
  const cell = (place: Place, number: number): JSX.Element => (
    <Cell {...props} {...{ selected, place, number }} />
  );
  const canGrow = length < mostRowLength && (length + 1) * value.repeat <= mostProducts;

  return (
    <section class="card editor" aria-label="Operands">
      <div class="inspector">
        <BitEditor
          code={code}
          format={formatOf(value, selected.row)}
          onChange={(next) => {
            change(withCode(value, selected, next));
          }}
        >
          <select
            aria-label="The value whose bits are shown"
            value={nameOf(selected)}
            onChange={({ currentTarget }) => {
              select(find(currentTarget.value));
            }}
          >
            {options(places.map(nameOf))}
          </select>
        </BitEditor>
        {props.children}
        <p class="rounding" role="status">
          {note}
        </p>
      </div>
      <div class="cells">
        {value.sum === "chain" && (
          <div class="pair">
            <span>c</span>
            {cell(c, valueOf(value.c, value.accumulator))}
          </div>
        )}
        <div class="pair labels" aria-hidden="true">
          <span>k</span>
          <span>a</span>
          <span>b</span>
        </div>
        {a.map((number, index) => (
          <div class="pair" key={first + index}>
            <span>{first + index}</span>
            {cell({ row: "a", k: first + index }, number)}
            {cell({ row: "b", k: first + index }, b[index] ?? 0)}
          </div>
        ))}
      </div>
      {value.repeat > 1 && <p class="hint">Taken {count(value.repeat)} times.</p>}
      {length > pageLength && (
        <p class="hint">Of {count(length)} products. Step through the blocks for the others.</p>
      )}
      <div class="actions">
        <button
          disabled={!canGrow}
          onClick={() => {
            change({
              a: [...value.a, 0],
              b: [...value.b, 0],
              at: length < pageLength ? value.at : length,
            });
          }}
        >
          Add a product
        </button>
        <button
          disabled={length === 1}
          onClick={() => {
            change({ a: value.a.slice(0, -1), b: value.b.slice(0, -1) });
          }}
        >
          Remove last
        </button>
      </div>
      <Paste {...props} />
    </section>
  );
}
