import type { JSX } from "preact";
import { useId, useState } from "preact/hooks";

import type { InstructionCase, ViewProps } from "../link/cases";
import { Problem } from "../parts/fields";
import { counted, messageOf } from "../parts/text";
import { readRow } from "./reading";
import { formatOf } from "./sum";

export function Paste({ value, change }: ViewProps<InstructionCase>): JSX.Element {
  const [text, setText] = useState("");
  const [{ note, error }, setOutcome] = useState<{ note?: string; error?: string }>({});
  const id = useId();
  const use = (name: "a" | "b") => () => {
    try {
      const { row, notes } = readRow(text, formatOf(value, name));
      change({ [name]: row, at: 0 });
      setOutcome({ note: `${[`Read ${counted(row.length, "value")}`, ...notes].join("; ")}.` });
    } catch (problem) {
      setOutcome({ error: messageOf(problem) });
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
          setOutcome({});
        }}
      />
      <div class="actions">
        <button onClick={use("a")}>Use as a</button>
        <button onClick={use("b")}>Use as b</button>
      </div>
      <Problem id={id}>{error}</Problem>
      <p class="hint" role="status">
        {note}
      </p>
    </details>
  );
}
