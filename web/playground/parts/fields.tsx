// Form controls. Each keeps a bad entry to itself, with a message beside it.
import type { ComponentChildren, JSX } from "preact";
import { useContext, useId, useState } from "preact/hooks";

import type { Codec } from "../link/codecs";
import { messageOf } from "./text";
import { Replacements } from "./undo";

export function Problem({ id, children }: { id?: string; children?: string }): JSX.Element | null {
  return children ? (
    <p id={id} class="problem" role="alert">
      {children}
    </p>
  ) : null;
}

interface Draft<Value> {
  text: string;
  error?: string;
  /** The setting before the typing began. */
  before: Value;
  /** The setting that the text leads to, as it is written, and whether it has been drawn yet. */
  leadsTo: string;
  hasArrived?: boolean;
  replacements: number;
}

interface Entry {
  error?: string;
  errorId: string;
  input: {
    value: string;
    onInput: (event: { currentTarget: { value: string } }) => void;
    onBlur: () => void;
  };
}

type TextCodec<Value> = Pick<Codec<Value>, "parse" | "write">;

/**
 * What is typed applies at once, and stays as typed until the field is left. While it is not valid,
 * the setting is what it was before, so that the 3 of a mistyped 3,5 does not stay in use.
 */
export function useEntry<Value>(
  value: Value,
  codec: TextCodec<Value>,
  onChange: (value: Value) => void,
): Entry {
  const [kept, setDraft] = useState<Draft<Value>>();
  const replacements = useContext(Replacements);
  const errorId = useId();
  const shown = codec.write(value);
  // The text goes once something else changes the setting, even under the focus.
  if (kept?.leadsTo === shown) kept.hasArrived = true;
  const isOvertaken = kept?.hasArrived && kept.leadsTo !== shown;
  const draft = kept?.replacements === replacements && !isOvertaken ? kept : undefined;
  const input = {
    value: draft?.text ?? shown,
    "aria-invalid": draft?.error !== undefined,
    "aria-describedby": draft?.error && errorId,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
    onInput({ currentTarget: { value: text } }: { currentTarget: { value: string } }) {
      const before = draft ? draft.before : value;
      let [next, error] = [before, undefined as string | undefined];
      try {
        next = codec.parse(text.trim());
      } catch (problem) {
        const stays = codec.write(before);
        error = messageOf(problem) + (stays && ` Until then it is ${stays}.`);
      }
      setDraft({ text, error, before, leadsTo: codec.write(next), replacements });
      if (!error || (draft && !draft.error)) onChange(next);
    },
    onBlur() {
      if (!draft?.error) setDraft(undefined);
    },
  };
  return { error: draft?.error, errorId, input };
}

export interface FieldProps<Value> {
  label: string;
  value: Value;
  onChange: (value: Value) => void;
  /** Why the case cannot run with this value. */
  problem?: string;
}

export function TextField<Value>(
  props: FieldProps<Value> & {
    codec: TextCodec<Value>;
    suggestions?: string[];
    note?: string;
    help?: string;
    placeholder?: string;
  },
): JSX.Element {
  const { label, suggestions, help: title, placeholder } = props;
  const { error, errorId, input } = useEntry(props.value, props.codec, props.onChange);
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <input
        type="text"
        list={suggestions && `${id}-list`}
        {...{ id, title, placeholder }}
        {...input}
      />
      {suggestions && (
        <datalist id={`${id}-list`}>
          {suggestions.map((text) => (
            <option key={text} value={text} />
          ))}
        </datalist>
      )}
      <Problem id={errorId}>{error ?? props.problem}</Problem>
      {!error && props.note && <small class="rounding">{props.note}</small>}
    </div>
  );
}

export function options<Value extends string>(
  values: readonly Value[],
  title: (value: Value) => string = String,
): JSX.Element[] {
  return values.map((value) => (
    <option key={value} value={value}>
      {title(value)}
    </option>
  ));
}

export function groupedOptions(
  groups: [label: string, values: string[]][],
  title: (value: string) => string,
): JSX.Element[] {
  return groups.map(([label, values]) => (
    <optgroup key={label} label={label}>
      {options(values, title)}
    </optgroup>
  ));
}

export function SelectField<Value extends string>(
  props: FieldProps<Value> & { children: ComponentChildren },
): JSX.Element {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{props.label}</label>
      <select
        id={id}
        value={props.value}
        aria-invalid={props.problem !== undefined}
        aria-describedby={props.problem && `${id}-problem`}
        onChange={({ currentTarget }) => {
          props.onChange(currentTarget.value as Value);
        }}
      >
        {props.children}
      </select>
      <Problem id={`${id}-problem`}>{props.problem}</Problem>
    </div>
  );
}

export function CheckField({ label, value, onChange }: FieldProps<boolean>): JSX.Element {
  return (
    <label class="check">
      <input
        type="checkbox"
        checked={value}
        onChange={({ currentTarget }) => {
          onChange(currentTarget.checked);
        }}
      />
      {label}
    </label>
  );
}

export function Segments<Value extends string>(
  props: FieldProps<Value> & { titles: Record<Value, string> },
): JSX.Element {
  const name = useId();
  return (
    <div class="segments" role="radiogroup" aria-label={props.label}>
      {(Object.keys(props.titles) as Value[]).map((key) => (
        <label key={key}>
          <input
            type="radio"
            name={name}
            checked={key === props.value}
            onChange={() => {
              props.onChange(key);
            }}
          />
          {props.titles[key]}
        </label>
      ))}
    </div>
  );
}

/** A control's label, value and handler for one setting of a case. */
export function binder<Case>(value: Case, change: (changes: Partial<Case>) => void) {
  return <Key extends keyof Case>(key: Key, label: string): FieldProps<Case[Key]> => ({
    label,
    value: value[key],
    onChange(chosen) {
      const changes: Partial<Case> = {};
      changes[key] = chosen;
      change(changes);
    },
  });
}

export function scaleNote(scale: number): string {
  const held = Math.fround(scale);
  return held === scale ? "" : `In fp32 it is ${held}.`;
}
