// Form controls. Each keeps a bad entry to itself, with a message beside it.
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useId, useState } from "preact/hooks";

import { type Codec, scale } from "../link/codecs";
import { messageOf } from "./text";

export function Problem({ id, children }: { id?: string; children?: string }): JSX.Element | null {
  return children ? (
    <p id={id} class="problem" role="alert">
      {children}
    </p>
  ) : null;
}

interface Draft {
  text: string;
  error?: string;
  /** What the setting was when a bad entry was made. The entry goes once that changes. */
  over: string;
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

/** What is typed applies at once, and stays as typed until the field is left. `apply` may throw. */
export function useEntry(shown: string, apply: (text: string) => void): Entry {
  const [kept, setDraft] = useState<Draft>();
  const errorId = useId();
  // Back, or another link, replaces the case even under a field that has the focus.
  const hasDraft = kept !== undefined;
  useEffect(() => {
    if (!hasDraft) return;
    const forget = (): void => {
      setDraft(undefined);
    };
    addEventListener("hashchange", forget);
    return () => {
      removeEventListener("hashchange", forget);
    };
  }, [hasDraft]);
  const draft = kept?.error && kept.over !== shown ? undefined : kept;
  const input = {
    value: draft?.text ?? shown,
    "aria-invalid": draft?.error !== undefined,
    "aria-describedby": draft?.error && errorId,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
    onInput({ currentTarget: { value: text } }: { currentTarget: { value: string } }) {
      try {
        apply(text);
        setDraft({ text, over: shown });
      } catch (error) {
        setDraft({ text, error: messageOf(error), over: shown });
      }
    },
    onBlur() {
      if (!draft?.error) setDraft(undefined);
    },
  };
  return { error: draft?.error, errorId, input };
}

interface FieldProps<Value> {
  label: string;
  value: Value;
  onChange: (value: Value) => void;
}

export function TextField<Value>(
  props: FieldProps<Value> & {
    codec: Pick<Codec<Value>, "parse" | "write">;
    suggestions?: string[];
    note?: string;
    help?: string;
  },
): JSX.Element {
  const { label, codec, value, onChange, suggestions } = props;
  const { error, errorId, input } = useEntry(codec.write(value), (text) => {
    onChange(codec.parse(text.trim()));
  });
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <input id={id} type="text" title={props.help} list={suggestions && `${id}-list`} {...input} />
      {suggestions && (
        <datalist id={`${id}-list`}>
          {suggestions.map((text) => (
            <option key={text} value={text} />
          ))}
        </datalist>
      )}
      <Problem id={errorId}>{error}</Problem>
      {!error && props.note && <small class="rounding">{props.note}</small>}
    </div>
  );
}

export function options(
  values: readonly string[],
  title = (value: string) => value,
): JSX.Element[] {
  return values.map((value) => (
    <option key={value} value={value}>
      {title(value)}
    </option>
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
        onChange={({ currentTarget }) => {
          props.onChange(currentTarget.value as Value);
        }}
      >
        {props.children}
      </select>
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

export function ScaleField(props: FieldProps<number>): JSX.Element {
  const held = Math.fround(props.value);
  return (
    <TextField
      {...props}
      codec={scale}
      note={held === props.value ? "" : `In fp32 it is ${held}.`}
    />
  );
}
