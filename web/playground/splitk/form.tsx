import type { Profile } from "libmmaemu";
import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { addOwnTable } from "../jobs/own-tables";
import {
  settings,
  type SplitCase,
  splitHelp,
  splitSuggestions,
  type ViewProps,
} from "../link/cases";
import { binder, CheckField, options, Problem, SelectField, TextField } from "../parts/fields";
import { FileDrop } from "../parts/file-drop";
import { counted, inputsTitle, messageOf, profileTitle } from "../parts/text";
import { models, usesTransformerEngine } from "./models";

const codecs = settings.splitk;
const layers = Object.entries(models).flatMap(([model, own]) =>
  own.map((layer) => ({ ...layer, model, title: `${model}, ${layer.name}` })),
);

function OwnTable({ change }: Pick<ViewProps<SplitCase>, "change">): JSX.Element {
  const [outcome, setOutcome] = useState<{ note?: string; problem?: string }>({});
  const add = async (files: File[]): Promise<void> => {
    for (const file of files) {
      try {
        const {
          id,
          rows,
          profiles: [first],
        } = await addOwnTable(file);
        setOutcome({ note: `${file.name} added the table ${id}, with ${counted(rows, "row")}.` });
        if (first) change({ profile: first.name });
      } catch (error) {
        setOutcome({ problem: `${file.name}: ${messageOf(error)}` });
        return;
      }
    }
  };
  return (
    <div>
      <FileDrop label="Your own table" accept=".zst" onFiles={(files) => void add(files)}>
        <b>Your own table</b>
        <span role="status">
          {outcome.note ?? "Drop or choose a .zst file from mmaemu tables import"}
        </span>
      </FileDrop>
      <Problem>{outcome.problem}</Problem>
    </div>
  );
}

interface FormProps extends ViewProps<SplitCase> {
  profiles: Profile[];
  problem?: string;
}

export function Form({ value, change, profiles, problem }: FormProps): JSX.Element {
  const bind = binder(value, change);
  const titles = new Map(profiles.map((profile) => [profile.name, profileTitle(profile)]));
  const chooseLayer = (title: string): void => {
    const layer = layers.find((each) => each.title === title);
    if (!layer) return;
    const fitting =
      value.profile.replace(/-te$/, "") + (usesTransformerEngine(layer.model) ? "-te" : "");
    change({ n: layer.n, k: layer.k, profile: titles.has(fitting) ? fitting : value.profile });
  };
  return (
    <section class="card" aria-label="The call">
      <div>
        <SelectField {...bind("profile", "Profile")}>
          {options(
            [...new Set([...titles.keys(), value.profile])],
            (name) => titles.get(name) ?? name,
          )}
        </SelectField>
        <Problem>{problem}</Problem>
      </div>
      <SelectField
        label="A model's layer"
        value={layers.find(({ n, k }) => n === value.n && k === value.k)?.title ?? ""}
        onChange={chooseLayer}
      >
        <option value="">Choose one…</option>
        {Object.keys(models).map((model) => (
          <optgroup key={model} label={model}>
            {options(layers.filter((layer) => layer.model === model).map(({ title }) => title))}
          </optgroup>
        ))}
      </SelectField>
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
      <OwnTable change={change} />
    </section>
  );
}
