import type { JSX } from "preact";
import { useId } from "preact/hooks";

import { type Custom, customSettings, type ViewProps } from "../link/cases";
import { binder, CheckField, TextField } from "./fields";

const sliders = {
  block: "Products in a block",
  term: "Bits kept of each term",
  result: "Bits kept of the sum",
} as const;

export function CustomPreset({ value, change }: ViewProps<Custom>): JSX.Element {
  const bind = binder(value, change);
  const id = useId();
  return (
    <div class="fields custom-preset">
      {(Object.keys(sliders) as (keyof typeof sliders)[]).map((key) => (
        <div class="field slider" key={key}>
          <label for={id + key}>{sliders[key]}</label>
          <b aria-hidden="true">{value[key]}</b>
          <input
            id={id + key}
            type="range"
            min={customSettings[key].least}
            max={customSettings[key].most}
            value={value[key]}
            onInput={({ currentTarget }) => {
              change({ [key]: currentTarget.valueAsNumber });
            }}
          />
        </div>
      ))}
      <TextField {...bind("floor", "Exponent floor")} codec={customSettings.floor} />
      <TextField {...bind("chunk", "Slow chunk")} codec={customSettings.chunk} />
      <CheckField {...bind("late", "Add c after the block")} />
    </div>
  );
}
