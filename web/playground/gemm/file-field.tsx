// One file of a case: its drop zone, the choice of tensor, and what was found in it.
import type { JSX } from "preact";

import type { GemmCase, ViewProps } from "../link/cases";
import { Warnings } from "../parts/evidence";
import { options, Problem, SelectField } from "../parts/fields";
import { FileDrop } from "../parts/file-drop";
import { type FileName, isPlain } from "./options";
import { isFp8 } from "./read-job";
import type { FileState } from "./use-files";

const titles = { a: "A", b: "B", bias: "Bias", c: "Starting accumulator", result: "Output" };
const hints: Partial<Record<FileName, string>> = {
  bias: "Optional: a file of N values",
  c: "Optional: a file of M × N values",
};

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
  const notes = (tensor?.notes ?? []).map((note) =>
    note.replace(/codes' format$/, "$&, so " + (isOperand ? "Inputs" : "Output") + " does"),
  );
  if (slot?.stored)
    notes.push(
      isPlain(value)
        ? "Its scales are not used until you choose their recipe."
        : "Its scales are from the file.",
    );
  else if (isOperand && isFp8(tensor))
    notes.push(
      slot?.scale === undefined
        ? "No single scale was found beside these codes."
        : "Its scale is from the file.",
    );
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
