// Where the operands come from, and how they become codes.
import type { JSX } from "preact";

import { type GemmCase, type Inputs, settings, type ViewProps } from "../link/cases";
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
import { counted, inputsTitle } from "../parts/text";
import { FileField } from "./file-field";
import type { Part, Report } from "./job";
import { isFp8, isText } from "./read-job";
import { sidesFor, withRecipe } from "./suit";
import type { FileState, Slot } from "./use-files";

const codecs = settings.gemm;
const conversions = { quantize: "Quantise", round: "Round", exact: "As they are" };

const compressions = { none: "None", sparse: "2:4 sparse A", lookup: "Lookup-table B" };

const labelTitles = { unsaid: "Not said", yes: "Yes", no: "No" };
const roundings = { away: "Ties away (cuBLAS)", even: "Ties to even", cut: "Cut (Triton)" };

const scaleKeys = { a: "scaleA", b: "scaleB" } as const;

interface DataProps extends ViewProps<GemmCase> {
  fileState: FileState;
  problemAt: (part: Part) => string | undefined;
  rounded?: Report["rounded"];
}

export function DataForm(props: DataProps): JSX.Element {
  const { value, change, problemAt, rounded } = props;
  const bind = binder(value, change);
  const { slots } = props.fileState;
  const [rows, columns] = slots.b?.tensor?.shape ?? [];
  const isWeight = slots.b?.tensor?.rowsAlongK ?? false;
  const hasText = Object.values(slots).some((slot?: Slot) => slot && isText(slot.fileName));
  const scaled = (["a", "b"] as const).filter(
    (name) =>
      value.convert !== "quantize" ||
      (value.data === "files" &&
        ((isFp8(slots[name]?.tensor) && !slots[name]?.tensor?.scales) ||
          value[scaleKeys[name]] !== 1)),
  );
  const changeInputs = (inputs: Inputs): void => {
    // Only formats of up to 8 bits are so narrow that they need a scale.
    change({
      inputs,
      ...(inputs === "tf32" && { tf32Rounding: "away" }),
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
          <FileField name="a" {...props} problem={problemAt("a")} />
          <FileField name="b" {...props} problem={problemAt("b")} />
          {!isWeight && (
            <CheckField {...bind("transposeB", "B is [N, K], as a layer's weight is")} />
          )}
          {rows !== undefined && rows === columns && (
            <p class={isWeight ? "hint" : "rounding"}>
              B is square, so its shape cannot tell.{" "}
              {isWeight ? "It has scales, and so is [N, K]." : "Make sure that the box is right."}
            </p>
          )}
        </>
      )}
      {hasText && (
        <div class="fields">
          {(["header", "index"] as const).map((key) => (
            <SelectField
              key={key}
              {...bind(key, `Labels in the first ${key === "header" ? "row" : "column"}`)}
            >
              {options(codecs[key].options, (each) => labelTitles[each as GemmCase["header"]])}
            </SelectField>
          ))}
        </div>
      )}
      <div class="fields">
        <SelectField label="Inputs" value={value.inputs} onChange={changeInputs}>
          {options(codecs.inputs.options, inputsTitle)}
        </SelectField>
        <SelectField {...bind("convert", "Values")}>
          {options(codecs.convert.options, (key) => conversions[key as GemmCase["convert"]])}
        </SelectField>
        <SelectField {...bind("out", "Output")}>{options(codecs.out.options)}</SelectField>
        {value.inputs === "tf32" && (
          <SelectField {...bind("tf32Rounding", "fp32 to tf32")}>
            {options(
              codecs.tf32Rounding.options,
              (key) => roundings[key as GemmCase["tf32Rounding"]],
            )}
          </SelectField>
        )}
      </div>
      <div class="fields">
        <SelectField
          label="Recipe"
          value={value.recipe}
          onChange={(recipe) => {
            change(withRecipe(value, recipe));
          }}
        >
          {options(codecs.recipe.options)}
        </SelectField>
        <SelectField
          label="Compression"
          value={value.compress}
          onChange={(compress) => {
            change({ compress, ...sidesFor({ ...value, compress }) });
          }}
        >
          {options(codecs.compress.options, (key) => compressions[key as GemmCase["compress"]])}
        </SelectField>
      </div>
      {value.recipe === "rowwise" &&
        value.data === "files" &&
        (slots.a?.tensor?.scales ?? slots.b?.tensor?.scales) && (
          <CheckField
            {...bind("torchOrder", "Scales in the order that torch takes for this shape")}
          />
        )}
      <FileField name="bias" {...props} />
      <FileField name="c" {...props} />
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
