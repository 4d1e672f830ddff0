// a, b and c, as they were given.
import type { ComponentChildren, JSX } from "preact";

import { valueOf, valuesOf } from "../library";
import { type InstructionCase, mostRowLength, type ViewProps } from "../link/cases";
import type { Given } from "../link/codecs";
import { options, Problem, useEntry } from "../parts/fields";
import { count, decimal } from "../parts/text";
import { pageLength } from "../trace/chain";
import { Stepper } from "../trace/diagram";
import { BitEditor } from "./bit-editor";
import { Paste } from "./paste";
import { readValue } from "./reading";
import { filled, formatOf, lengthOf, type Row, type Sum } from "./sum";

export interface Place {
  row: Row;
  k: number;
}

interface EditorProps extends ViewProps<InstructionCase> {
  sum: Sum;
  selected: Place;
  select: (place: Place) => void;
}

const nameOf = ({ row, k }: Place): string => (row === "c" ? row : `${row}[${k}]`);

const itemAt = (value: InstructionCase, { row, k }: Place): Given =>
  row === "c" ? value.c : (value[row][k] ?? 0);

function withItem(
  value: InstructionCase,
  { row, k }: Place,
  item: Given,
): Partial<InstructionCase> {
  if (row === "c") return { c: item };
  return { [row]: filled(value[row], Math.max(k + 1, value[row].length)).with(k, item) };
}

/** `held` is the value of its code. */
function Cell(props: EditorProps & { place: Place; held: number }): JSX.Element {
  const { value, change, selected, select, place, held } = props;
  const name = nameOf(place);
  const format = formatOf(value, place.row);
  const given = itemAt(value, place);
  const { error, errorId, input } = useEntry(
    given,
    {
      parse: (text) => readValue(text, format),
      write: (item) =>
        decimal(
          typeof item === "number" ? item : item === given ? held : valueOf(item.code, format),
        ),
    },
    (item) => {
      change(withItem(value, place, item));
    },
  );
  const isRounded = typeof given === "number" && !Object.is(given, held);
  return (
    <>
      <input
        type="text"
        class={[place.row, name === nameOf(selected) && "selected", isRounded && "rounded"]
          .filter(Boolean)
          .join(" ")}
        aria-label={name}
        title={`${isRounded ? `Rounded to ${format}, it is ` : ""}${decimal(held)}`}
        onFocus={() => {
          select(place);
        }}
        {...input}
      />
      <Problem id={errorId}>{error && `${name}: ${error}`}</Problem>
    </>
  );
}

function Resizing({ value, change }: ViewProps<InstructionCase>): JSX.Element {
  const length = lengthOf(value);
  const resize = (to: number, at: number) => () => {
    change({ a: filled(value.a, to), b: filled(value.b, to), at });
  };
  return (
    <div class="actions">
      <button
        disabled={length === mostRowLength}
        onClick={resize(length + 1, length < pageLength ? value.at : length)}
      >
        Add a product
      </button>
      <button disabled={length === 1} onClick={resize(length - 1, value.at)}>
        Remove last
      </button>
    </div>
  );
}

export function Editor(props: EditorProps & { children: ComponentChildren }): JSX.Element {
  const { value, sum, change, select } = props;
  const { length } = sum.a;
  const first = length <= pageLength ? 0 : Math.min(sum.at % length, length - pageLength);
  const [a, b] = (["a", "b"] as const).map((row) =>
    valuesOf(sum[row].slice(first, first + pageLength), formatOf(value, row)),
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
  const cell = (place: Place, held: number): JSX.Element => (
    <Cell {...props} {...{ selected, place, held }} />
  );

  return (
    <section class="card editor" aria-label="Operands">
      <div class="inspector">
        <BitEditor
          given={itemAt(value, selected)}
          format={formatOf(value, selected.row)}
          onChange={(item) => {
            change(withItem(value, selected, item));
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
      </div>
      <div class="cells">
        {value.sum === "chain" && (
          <div class="pair">
            <span>c</span>
            {cell(c, valueOf(sum.c, value.accumulator))}
          </div>
        )}
        <div class="pair labels" aria-hidden="true">
          <span>k</span>
          <span>a</span>
          <span>b</span>
        </div>
        {a.map((held, index) => (
          <div class="pair" key={first + index}>
            <span>{first + index}</span>
            {cell({ row: "a", k: first + index }, held)}
            {cell({ row: "b", k: first + index }, b[index] ?? 0)}
          </div>
        ))}
      </div>
      <Stepper
        label="Page"
        index={Math.ceil(first / pageLength)}
        length={Math.ceil(length / pageLength)}
        onChange={(index) => {
          change({ at: sum.at - (sum.at % length) + index * pageLength });
        }}
      />
      {sum.repeat > 1 && <p class="hint">Taken {count(sum.repeat)} times.</p>}
      <Resizing {...{ value, change }} />
      <Paste {...{ value, change }} />
    </section>
  );
}
