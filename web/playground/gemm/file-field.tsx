// One file of a case: its drop zone, the choice of tensor, and what was found in it.
import type { JSX } from "preact";

import { type FileName, type GemmCase, labelAnswer, type ViewProps } from "../link/cases";
import { integer } from "../link/codecs";
import { Warnings } from "../parts/evidence";
import { CheckField, options, Problem, SelectField, TextField } from "../parts/fields";
import { FileDrop } from "../parts/file-drop";
import { isText } from "./drops";
import { isOperand, type Operand, storedExtras } from "./operands";
import { placeInStack } from "./read-job";
import { asksOfBytes } from "./setup";
import { type FileState, readingIn } from "./use-files";

const titles = { a: "A", b: "B", bias: "Bias", c: "Starting accumulator", result: "Output" };
const hints: Partial<Record<FileName, string>> = {
  bias: "Optional: a file of N values",
  c: "Optional: a file of M × N values",
};

const answerTitles = { unsaid: "Not said", yes: "Yes", no: "No" };
const placeCodec = integer(0, 2 ** 31 - 1, 0);

interface FileProps extends ViewProps<GemmCase> {
  name: FileName;
  fileState: FileState;
  /** The format whose codes its integers are taken to be. */
  codesOf?: string;
  problem?: string;
}

function detailOf({ name, value, fileState }: FileProps): string {
  const slot = fileState.slots[name];
  if (slot) {
    const { tensor, problem } = readingIn(slot) ?? {};
    if (tensor) return `[${tensor.shape.join(", ")}] ${tensor.format ?? ""}`;
    return problem ? "Drop another" : "Reading…";
  }
  if (value[`${name}File`]) return "The link cannot hold this file. Drop it here.";
  if ((name === "bias" || name === "c") && storedExtras(fileState.files)[name])
    return "The one that was saved with the operands is used";
  return hints[name] ?? "Drop or choose a .npy, .safetensors or .csv file";
}

function notesOn(tensor: Operand, name: FileName): string[] {
  const { companions = [], notes, format, rowsAlongK } = tensor;
  if (companions.length > 0) return [`It is read with ${companions.join(", ")}.`, ...notes];
  const lacksScale = isOperand(name) && /^e(4m3|5m2)/.test(format ?? "") && !rowsAlongK;
  return lacksScale ? [...notes, "The file has no scale for these codes."] : notes;
}

function Labels({ name, value, change }: FileProps): JSX.Element {
  const key = `${name}Labels` as const;
  return (
    <div class="fields">
      {["row", "column"].map((line, index) => (
        <SelectField
          key={line}
          label={`Labels in the first ${line}`}
          value={value[key][index] ?? "unsaid"}
          onChange={(answer) => {
            change({ [key]: value[key].with(index, answer) });
          }}
        >
          {options(labelAnswer.options, (answer) => answerTitles[answer])}
        </SelectField>
      ))}
    </div>
  );
}

export function FileField(props: FileProps): JSX.Element {
  const { name, value, change, fileState, problem } = props;
  const { slots, notes, refusal } = fileState;
  const slot = slots[name];
  const reading = readingIn(slot);
  const letter = titles[name];
  const fileName = slot === "reading" ? "" : value[`${name}File`];
  const { stack, place } = placeInStack(reading?.name ?? "");
  const names = [...new Set([...(reading?.names ?? []), stack])];
  return (
    <div class="operand" data-operand={name}>
      <FileDrop
        label={`File for ${letter}`}
        accept=".npy,.safetensors,.json,.csv,.tsv,.txt"
        onFiles={(files) => {
          fileState.drop(name, files);
        }}
      >
        <b>
          {letter}
          {fileName && `: ${fileName}`}
        </b>
        <span>{detailOf(props)}</span>
      </FileDrop>
      {names.length > 1 && (
        <SelectField
          label={`Tensor for ${letter}`}
          value={stack}
          onChange={(chosen) => {
            fileState.pick(name, chosen);
          }}
        >
          {options(names)}
        </SelectField>
      )}
      {place !== undefined && (
        <TextField
          label="Matrix of the stack"
          value={place}
          codec={placeCodec}
          onChange={(chosen) => {
            fileState.pick(name, `${stack}[${chosen}]`);
          }}
        />
      )}
      {isOperand(name) && asksOfBytes(value, fileState.files, name) && (
        <CheckField
          label={`The bytes of ${letter} are codes of e4m3`}
          value={value[`${name}Codes`]}
          onChange={(areCodes) => {
            change({ [`${name}Codes`]: areCodes });
          }}
        />
      )}
      {props.codesOf && (
        <p class="rounding">
          Its integers are read as codes of {props.codesOf}, and not as values.
        </p>
      )}
      {isText(fileName) && <Labels {...props} />}
      {!isOperand(name) && fileName && (
        <button
          onClick={() => {
            change({ [`${name}File`]: "", [`${name}Tensor`]: "", [`${name}Drop`]: "" });
          }}
        >
          Remove the {letter.toLowerCase()}
        </button>
      )}
      <Problem>{refusal?.zone === name ? refusal.message : (reading?.problem ?? problem)}</Problem>
      <p class="rounding" role="status">
        {notes[name]?.join(" ")}
      </p>
      <Warnings warnings={[]} notes={reading?.tensor && notesOn(reading.tensor, name)} />
    </div>
  );
}
