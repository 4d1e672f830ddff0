// Where the operands come from, and how they become codes.
import type { JSX } from "preact";

import { type GemmCase, type Inputs, settings, type ViewProps } from "../link/cases";
import { Warnings } from "../parts/evidence";
import {
  binder,
  CheckField,
  options,
  Problem,
  ScaleField,
  Segments,
  SelectField,
  TextField,
} from "../parts/fields";
import { FileDrop } from "../parts/file-drop";
import { counted, inputsTitle } from "../parts/text";
import type { Part, Report } from "./job";
import type { OperandName } from "./options";
import { isFp8 } from "./read-job";
import type { FileState } from "./use-files";

const codecs = settings.gemm;
const conversions = { quantize: "Quantise", round: "Round", exact: "As they are" };

const scaleKeys = { a: "scaleA", b: "scaleB" } as const;

interface DataProps extends ViewProps<GemmCase> {
  fileState: FileState;
  problemAt: (part: Part) => string | undefined;
  rounded?: Report["rounded"];
}

function FileField({
  name,
  value,
  fileState,
  problemAt,
}: DataProps & { name: OperandName }): JSX.Element {
  const slot = fileState.slots[name];
  const letter = name.toUpperCase();
  const linked = value[`${name}File`];
  const { tensor } = slot ?? {};
  const notes = (tensor?.notes ?? []).map((note) =>
    note.replace(/codes' format$/, "$&, so Inputs does"),
  );
  if (isFp8(tensor))
    notes.push(
      slot?.scale === undefined
        ? "No single scale was found beside these codes."
        : "Its scale is from the file.",
    );
  let detail = linked
    ? "The link cannot hold this file. Drop it here."
    : "Drop or choose a .npy, .safetensors or .csv file";
  if (slot)
    detail = slot.isReading
      ? "Reading…"
      : tensor
        ? `[${tensor.shape.join(", ")}] ${tensor.format ?? ""}`
        : "Drop another";
  return (
    <div class="operand" data-operand={name}>
      <FileDrop
        label={`File for ${letter}`}
        accept=".npy,.safetensors,.csv,.tsv,.txt"
        onFiles={(files) => {
          fileState.drop(name, files);
        }}
      >
        <b>
          {letter}
          {(slot?.fileName ?? linked) && `: ${slot?.fileName ?? linked}`}
        </b>
        <span>{detail}</span>
      </FileDrop>
      {slot && slot.names.length > 1 && (
        <SelectField
          label={`Tensor for ${letter}`}
          value={slot.name}
          onChange={(chosen) => {
            fileState.pick(name, chosen);
          }}
        >
          {options(slot.names)}
        </SelectField>
      )}
      <Problem>{slot?.isReading ? undefined : (slot?.problem ?? problemAt(name))}</Problem>
      <Warnings warnings={[]} notes={notes} />
    </div>
  );
}

export function DataForm(props: DataProps): JSX.Element {
  const { value, change, problemAt, rounded } = props;
  const bind = binder(value, change);
  const [rows, columns] = props.fileState.slots.b?.tensor?.shape ?? [];
  const scaled = (["a", "b"] as const).filter(
    (name) =>
      value.convert !== "quantize" ||
      (value.data === "files" &&
        (isFp8(props.fileState.slots[name]?.tensor) || value[scaleKeys[name]] !== 1)),
  );
  const changeInputs = (inputs: Inputs): void => {
    // Only FP8 is so narrow that it needs a scale.
    change({
      inputs,
      convert: value.convert === "quantize" && !inputs.startsWith("e") ? "round" : value.convert,
    });
  };
  return (
    <section class="card" aria-label="Data">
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
        <>
          <FileField name="a" {...props} />
          <FileField name="b" {...props} />
          <CheckField {...bind("transposeB", "B is [N, K], as a layer's weight is")} />
          {rows !== undefined && rows === columns && (
            <p class="rounding">
              B is square, so its shape cannot tell. Make sure that the box is right.
            </p>
          )}
        </>
      )}
      <div class="fields">
        <SelectField label="Inputs" value={value.inputs} onChange={changeInputs}>
          {options(codecs.inputs.options, inputsTitle)}
        </SelectField>
        <SelectField {...bind("convert", "Values")}>
          {options(codecs.convert.options, (key) => conversions[key as GemmCase["convert"]])}
        </SelectField>
        <SelectField {...bind("out", "Output")}>{options(codecs.out.options)}</SelectField>
      </div>
      {scaled.length > 0 && (
        <div class="fields">
          {scaled.map((name) => (
            <ScaleField key={name} {...bind(scaleKeys[name], `Scale of ${name.toUpperCase()}`)} />
          ))}
        </div>
      )}
      {rounded && rounded.a + rounded.b > 0 && (
        <p class="hint">
          Rounding changed {counted(rounded.a, "value")} of A and {counted(rounded.b, "value")} of
          B.
        </p>
      )}
      <Problem>{problemAt("data")}</Problem>
    </section>
  );
}
