// The formats, and what kind of sum it is.
import type { JSX } from "preact";

import { type InstructionCase, settings, type ViewProps } from "../link/cases";
import { binder, options, scaleNote, SelectField, TextField } from "../parts/fields";
import { inputsTitle } from "../parts/text";
import { formatOf, givenValues } from "./sum";

const codecs = settings.instruction;
const sums = { chain: "One chain from c", fast: "GEMM, fast", slow: "GEMM, slow" };

export function Settings({ value, change }: ViewProps<InstructionCase>): JSX.Element {
  const bind = binder(value, change);
  // A code means its value only in its own format.
  const changeInputs = (inputs: InstructionCase["inputs"]): void => {
    const [a, b] = (["a", "b"] as const).map((row) =>
      givenValues(value[row], formatOf(value, row)),
    );
    change({ inputs, a, b });
  };
  const changeAccumulator = (accumulator: InstructionCase["accumulator"]): void => {
    change({ accumulator, c: givenValues([value.c], value.accumulator)[0] });
  };

  return (
    <div class="fields settings">
      <SelectField label="Inputs" value={value.inputs} onChange={changeInputs}>
        {options(codecs.inputs.options, inputsTitle)}
      </SelectField>
      <SelectField {...bind("sum", "Summed as")}>
        {options(codecs.sum.options, (key) => sums[key])}
      </SelectField>
      {value.sum === "chain" ? (
        <SelectField label="Accumulator" value={value.accumulator} onChange={changeAccumulator}>
          {options(codecs.accumulator.options)}
        </SelectField>
      ) : (
        <>
          <TextField
            {...bind("scale", "Scale")}
            codec={codecs.scale}
            note={scaleNote(value.scale)}
          />
          <SelectField {...bind("out", "Output")}>{options(codecs.out.options)}</SelectField>
        </>
      )}
      <TextField {...bind("repeat", "Repeat")} codec={codecs.repeat} />
    </div>
  );
}
