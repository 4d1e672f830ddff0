// Where the operands come from, and how they become codes.
import type { JSX } from "preact";

import { type GemmCase, settings, type ViewProps } from "../link/cases";
import { scale } from "../link/codecs";
import {
  binder,
  CheckField,
  options,
  Problem,
  scaleNote,
  Segments,
  SelectField,
  TextField,
} from "../parts/fields";
import { autoTitle, counted, decimal, inputsTitle } from "../parts/text";
import { FileField } from "./file-field";
import type { Report } from "./job";
import { type OperandName, operandNames } from "./operands";
import { scaleKeys } from "./options";
import type { Part } from "./problem";
import { evidentOrientation, type Setup, storedCompression } from "./setup";
import { withTensorNames } from "./sources";
import type { FileState } from "./use-files";

const codecs = settings.gemm;
const titles: Record<string, string | undefined> = {
  quantize: "Quantise",
  round: "Round",
  exact: "As they are",
  none: "None",
  sparse: "2:4 sparse A",
  lookup: "Lookup-table B",
  away: "Ties away (cuBLAS)",
  even: "Ties to even",
  cut: "Cut (Triton)",
};
const titleOf = (choice: string): string => titles[choice] ?? choice;

const scaleCodec = {
  parse: (text: string) => (text === "" ? ("auto" as const) : scale.parse(text)),
  write: (given: number | "auto") => (given === "auto" ? "" : scale.write(given)),
};

interface DataProps extends ViewProps<GemmCase> {
  setup: Setup;
  fileState: FileState;
  problemAt: (part: Part) => string | undefined;
  rounded?: Report["rounded"];
}

/** With all that was said of each. */
function swapped(value: GemmCase): Partial<GemmCase> {
  const pairs = [
    ["aFile", "bFile"],
    ["aDrop", "bDrop"],
    ["aTensor", "bTensor"],
    ["aCodes", "bCodes"],
    ["aLabels", "bLabels"],
    ["scaleA", "scaleB"],
  ] as const;
  const turned = value.inputs.split("x").reverse().join("x");
  return {
    ...Object.fromEntries(
      pairs.flatMap(([a, b]) => [[a, value[b]] as const, [b, value[a]] as const]),
    ),
    inputs: codecs.inputs.options.find((each) => each === turned) ?? value.inputs,
  };
}

function OperandFiles(props: DataProps): JSX.Element {
  const { value, change, setup, fileState, problemAt } = props;
  const { a, b } = fileState.files;
  const evident = evidentOrientation(fileState.files);
  const swap = (): void => {
    // A file's likeliest tensor depends on its place.
    change(swapped(withTensorNames(value, fileState.slots)));
  };
  return (
    <>
      <FileField name="a" {...props} codesOf={setup.rawFormats.a} problem={problemAt("a")} />
      <FileField name="b" {...props} codesOf={setup.rawFormats.b} problem={problemAt("b")} />
      {(value.aFile || value.bFile) && (
        <div class="actions">
          <button onClick={swap}>Swap A and B</button>
          {evident !== undefined && (
            <span class="hint">B is read as {evident ? "[N, K]" : "[K, N]"}.</span>
          )}
        </div>
      )}
      {a && b?.shape.length === 2 && b.shape[0] === b.shape[1] && evident === undefined && (
        <div>
          <CheckField
            {...binder(value, change)("transposeB", "B is [N, K], as a layer's weight is")}
          />
          <p class="rounding">
            B is square, so its shape cannot tell. Make sure that the box is right.
          </p>
        </div>
      )}
    </>
  );
}

function Formats({ value, change, setup, fileState, problemAt }: DataProps): JSX.Element {
  const bind = binder(value, change);
  const { aFormat, bFormat } = setup;
  const isSettled = value.data === "seed" || (fileState.files.a && fileState.files.b);
  const choice = (key: "inputs" | "convert" | "recipe", label: string, found: string) => {
    const title = key === "inputs" ? inputsTitle : titleOf;
    const auto = autoTitle(value[key] === "auto" && isSettled && title(found));
    return (
      <SelectField {...bind(key, label)} problem={problemAt(key)}>
        {options(codecs[key].options, (each) => (each === "auto" ? auto : title(each)))}
      </SelectField>
    );
  };
  const isStored = storedCompression(fileState.files) !== "none";
  return (
    <div class="fields formats">
      {choice("inputs", "Inputs", aFormat === bFormat ? aFormat : `${aFormat}x${bFormat}`)}
      {choice("convert", "Values", setup.convert)}
      {choice("recipe", "Recipe", setup.recipe)}
      <SelectField {...bind("compress", "Compression")} problem={problemAt("compress")}>
        {options(codecs.compress.options, (each) =>
          each === "none" && isStored ? "As stored" : titleOf(each),
        )}
      </SelectField>
      <SelectField {...bind("out", "Output")}>{options(codecs.out.options)}</SelectField>
      {value.inputs === "tf32" && (
        <SelectField {...bind("tf32Rounding", "fp32 to tf32")}>
          {options(codecs.tf32Rounding.options, (each) =>
            each === "auto" ? autoTitle(titleOf("away")) : titleOf(each),
          )}
        </SelectField>
      )}
    </div>
  );
}

function Scale(props: DataProps & { name: OperandName }): JSX.Element | null {
  const { name, value, change, setup, fileState, problemAt } = props;
  const [key, file] = [scaleKeys[name], fileState.files[name]];
  const [given, own] = [value[key], file?.scale ?? 1];
  const isInUse = key in setup.options;
  if (!isInUse && (setup.quantized[name] || file?.scales)) return null;
  const replaces = isInUse && file?.rowsAlongK ? "It replaces the file's own. " : "";
  return (
    <TextField
      {...binder(value, change)(key, `Scale of ${name.toUpperCase()}`)}
      codec={scaleCodec}
      placeholder={decimal(own)}
      help={`Leave it empty for ${file?.rowsAlongK ? "the file's own" : "1"}`}
      note={given === "auto" ? "" : replaces + scaleNote(given)}
      problem={problemAt(key)}
    />
  );
}

export function DataForm(props: DataProps): JSX.Element {
  const { value, change, problemAt, rounded } = props;
  const bind = binder(value, change);
  return (
    <section
      class="card"
      aria-label="Data"
      onDrop={({ dataTransfer }) => {
        if (value.data === "files" || !dataTransfer?.files.length) return;
        change({ data: "files" });
        props.fileState.drop("a", [...dataTransfer.files]);
      }}
    >
      <div class="title">
        <h2>Data</h2>
        <Segments
          {...bind("data", "Source of the data")}
          titles={{ seed: "Seeded", files: "Your files" }}
        />
      </div>
      {value.data === "seed" ? (
        <div class="fields">
          <TextField {...bind("m", "M")} codec={codecs.m} />
          <TextField {...bind("n", "N")} codec={codecs.n} />
          <TextField {...bind("k", "K")} codec={codecs.k} />
          <TextField {...bind("seed", "Seed")} codec={codecs.seed} />
        </div>
      ) : (
        <OperandFiles {...props} />
      )}
      <Problem>{problemAt("data")}</Problem>
      <Formats {...props} />
      <div class="fields">
        {operandNames.map((name) => (
          <Scale key={name} name={name} {...props} />
        ))}
      </div>
      {rounded && rounded.a + rounded.b > 0 && (
        <p class="hint">
          Rounding changed {counted(rounded.a, "value")} of A and {counted(rounded.b, "value")} of
          B.
        </p>
      )}
    </section>
  );
}
