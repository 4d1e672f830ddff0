import type { JSX } from "preact";

import type { Tables } from "../jobs/tables";
import {
  settings,
  type SplitCase,
  splitHelp,
  splitSuggestions,
  type ViewProps,
} from "../link/cases";
import { binder, CheckField, options, SelectField, TextField } from "../parts/fields";
import { OwnTables } from "../parts/tables";
import { inputsTitle, profileTitle } from "../parts/text";
import { models, usesTransformerEngine } from "./models";

const codecs = settings.splitk;
const layers = Object.entries(models).flatMap(([model, own]) =>
  own.map((layer) => ({ ...layer, model, title: `${model}, ${layer.name}` })),
);

interface FormProps extends ViewProps<SplitCase> {
  tables: Tables;
  problem?: string;
}

export function Form({ value, change, tables, problem }: FormProps): JSX.Element {
  const bind = binder(value, change);
  const titles = new Map(tables.profiles.map((profile) => [profile.name, profileTitle(profile)]));
  const fitting = layers.filter(({ n, k }) => n === value.n && k === value.k);
  const layer = fitting.find(({ title }) => title === value.layer) ?? fitting[0];
  const engineProfile = layer && usesTransformerEngine(layer.model) && `${value.profile}-te`;
  const chooseProfile = (profile: string): void => {
    change({ profile });
  };
  const chooseLayer = (title: string): void => {
    const chosen = layers.find((each) => each.title === title);
    if (chosen) change({ layer: title, n: chosen.n, k: chosen.k });
  };
  return (
    <section class="card" aria-label="The call">
      <SelectField {...bind("profile", "Profile")} problem={problem}>
        {options(
          [...new Set([...titles.keys(), value.profile])],
          (name) => titles.get(name) ?? name,
        )}
      </SelectField>
      <SelectField label="A model's layer" value={layer?.title ?? ""} onChange={chooseLayer}>
        <option value="">Choose one…</option>
        {Object.keys(models).map((model) => (
          <optgroup key={model} label={model}>
            {options(layers.filter((each) => each.model === model).map(({ title }) => title))}
          </optgroup>
        ))}
      </SelectField>
      {engineProfile && titles.has(engineProfile) && (
        <div class="actions">
          <span class="hint">{layer.model} runs on Transformer Engine.</span>
          <button
            onClick={() => {
              chooseProfile(engineProfile);
            }}
          >
            Use {engineProfile}
          </button>
        </div>
      )}
      <div class="fields">
        <TextField {...bind("m", "M")} codec={codecs.m} />
        <TextField {...bind("n", "N")} codec={codecs.n} />
        <TextField {...bind("k", "K")} codec={codecs.k} />
      </div>
      <div class="fields">
        <SelectField {...bind("inputs", "Inputs")}>
          {options(codecs.inputs.options, inputsTitle)}
        </SelectField>
        <SelectField {...bind("out", "Output")}>{options(codecs.out.options)}</SelectField>
        <TextField
          {...bind("splitk", "Split-K")}
          help={splitHelp}
          codec={codecs.splitk}
          suggestions={splitSuggestions}
        />
      </div>
      <div class="fields">
        <CheckField {...bind("fast", "Fast accumulation")} />
        <CheckField {...bind("strict", "Strict: infer nothing")} />
      </div>
      <OwnTables tables={tables} inUse={[value.profile]} onChoose={chooseProfile} />
    </section>
  );
}
