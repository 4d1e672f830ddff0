// The formats, and what kind of sum it is.
import type { JSX } from "preact";

import { formatsOf, valueOf, valuesOf } from "../library";
import { type InstructionCase, mostProducts, settings } from "../link/cases";
import { integer } from "../link/codecs";
import { binder, options, ScaleField, SelectField, TextField } from "../parts/fields";
import { inputsTitle } from "../parts/text";
import { rounded } from "./reading";

const codecs = settings.instruction;
const sums = { chain: "One chain from c", fast: "GEMM, fast", slow: "GEMM, slow" };

interface SettingsProps {
  value: InstructionCase;
  edit: (changes: Partial<InstructionCase>, note: string) => void;
}

export function Settings({ value, edit }: SettingsProps): JSX.Element {
  const bind = binder(value, (changes) => {
    edit(changes, "");
  });

  // A new format keeps the values, not the codes.
  const changeInputs = (inputs: InstructionCase["inputs"]): void => {
    const convert = (row: "a" | "b") =>
      rounded(
        valuesOf(value[row], formatsOf(value.inputs)[`${row}Format`]),
        formatsOf(inputs)[`${row}Format`],
        (k) => `${row}[${k}]`,
      );
    const [a, b] = [convert("a"), convert("b")];
    edit({ inputs, a: a.codes, b: b.codes }, `${a.note} ${b.note}`.trim());
  };
  const changeAccumulator = (accumulator: InstructionCase["accumulator"]): void => {
    const { codes, note } = rounded([valueOf(value.c, value.accumulator)], accumulator, () => "c");
    edit({ accumulator, c: codes[0] ?? 0 }, note);
  };

  return (
    <div class="fields settings">
      <SelectField label="Inputs" value={value.inputs} onChange={changeInputs}>
        {options(codecs.inputs.options, inputsTitle)}
      </SelectField>
      <SelectField {...bind("sum", "Summed as")}>
        {options(codecs.sum.options, (key) => sums[key as keyof typeof sums])}
      </SelectField>
      {value.sum === "chain" ? (
        <SelectField label="Accumulator" value={value.accumulator} onChange={changeAccumulator}>
          {options(codecs.accumulator.options)}
        </SelectField>
      ) : (
        <>
          <ScaleField {...bind("scale", "Scale")} />
          <SelectField {...bind("out", "Output")}>{options(codecs.out.options)}</SelectField>
        </>
      )}
      <TextField
        {...bind("repeat", "Repeat")}
        codec={integer(1, Math.floor(mostProducts / value.a.length), 1)}
      />
    </div>
  );
}
