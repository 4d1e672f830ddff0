// One file of a case: its drop zone, the choice of tensor, and what was found in it.
import type { JSX } from "preact";

import { formatsOf } from "../library";
import type { GemmCase, ViewProps } from "../link/cases";
import { integer } from "../link/codecs";
import { Warnings } from "../parts/evidence";
import { CheckField, options, Problem, SelectField, TextField } from "../parts/fields";
import { FileDrop } from "../parts/file-drop";
import { holdsBytes } from "./operands";
import type { FileName } from "./options";
import { isFp8 } from "./read-job";
import type { FileState } from "./use-files";

const titles = { a: "A", b: "B", bias: "Bias", c: "Starting accumulator", result: "Output" };
const hints: Partial<Record<FileName, string>> = {
  bias: "Optional: a file of N values",
  c: "Optional: a file of M × N values",
};

const placeCodec = integer(0, 2 ** 31 - 1, 0);

interface FileProps extends ViewProps<GemmCase> {
  name: FileName;
  fileState: FileState;
  problem?: string;
}

export function FileField({ name, value, change, fileState, problem }: FileProps): JSX.Element {
  const slot = fileState.slots[name];
  const letter = titles[name];
  const isOperand = name === "a" || name === "b";
  const linked = value[`${name}File`];
  const { tensor } = slot ?? {};
  const asksOfBytes =
    isOperand && holdsBytes(tensor) && formatsOf(value.inputs)[`${name}Format`] === "e4m3";
  const notes = (tensor?.notes ?? []).map((note) =>
    asksOfBytes
      ? note
      : note.replace(/codes' format$/, "$&, so " + (isOperand ? "Inputs" : "Output") + " does"),
  );
  if (tensor?.companions?.length) notes.unshift(`It is read with ${tensor.companions.join(", ")}.`);
  else if (isOperand && isFp8(tensor) && !tensor?.rowsAlongK)
    notes.push("The file has no scale for these codes.");
  const [, stack = slot?.name ?? "", place] = /^(.*)\[(\d+)\]$/.exec(slot?.name ?? "") ?? [];
  const isStack = name === "b" && place !== undefined;
  let detail = linked
    ? "The link cannot hold this file. Drop it here."
    : (hints[name] ?? "Drop or choose a .npy, .safetensors or .csv file");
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
        accept=".npy,.safetensors,.json,.csv,.tsv,.txt"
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
          value={stack}
          onChange={(chosen) => {
            fileState.pick(name, chosen);
          }}
        >
          {options(slot.names)}
        </SelectField>
      )}
      {slot && isStack && (
        <TextField
          label="Matrix of the stack"
          value={Number(place)}
          codec={placeCodec}
          onChange={(chosen) => {
            fileState.pick(name, `${stack}[${String(chosen)}]`);
          }}
        />
      )}
      {asksOfBytes && (
        <CheckField
          label={`The bytes of ${letter} are codes of e4m3`}
          value={value[`${name}Codes`]}
          onChange={(areCodes) => {
            change({ [`${name}Codes`]: areCodes });
          }}
        />
      )}
      {!isOperand && linked && (
        <button
          onClick={() => {
            change({ [`${name}File`]: "", [`${name}Tensor`]: "" });
          }}
        >
          Remove the {letter.toLowerCase()}
        </button>
      )}
      <Problem>{slot?.isReading ? undefined : (slot?.problem ?? problem)}</Problem>
      <Warnings warnings={[]} notes={notes} />
    </div>
  );
}
