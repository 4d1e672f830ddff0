// Holds a real GPU's output against the modelled units.
import type { Identification, OperandInfo } from "libmmaemu";
import type { JSX } from "preact";
import { useCallback } from "preact/hooks";

import { Background } from "../jobs/background";
import { mmaemu } from "../library";
import { type GemmCase, settings, type ViewProps } from "../link/cases";
import { Warnings } from "../parts/evidence";
import { binder, options, SelectField } from "../parts/fields";
import { counted, decimal } from "../parts/text";
import { pause, useAsync, useSame } from "../parts/use-async";
import { ErrorMap } from "./error-map";
import { FileField } from "./file-field";
import { operandNames, storedExtras } from "./operands";
import { scaleKeys } from "./options";
import type { Setup } from "./setup";
import { type FileState, readingIn } from "./use-files";
import { typingDelay } from "./use-run";

/** Its own, so that a search and a comparison do not end each other. */
const searcher = new Background();

const modeTitles = { any: "Fast or slow", fast: "Fast", slow: "Slow" };

interface IdentifyProps extends ViewProps<GemmCase> {
  setup: Setup;
  fileState: FileState;
}

function treatmentOf({ format, quantized, rounded }: OperandInfo): string {
  if (quantized) return `quantised to ${format} by this page`;
  return rounded > 0 ? `rounded to ${format}, which changed ${counted(rounded, "value")}` : format;
}

/** The product that the output was held against. */
function judgedText(result: Identification, { setup, fileState }: IdentifyProps): string {
  const { files, slots } = fileState;
  const operands = operandNames.map((name) => {
    const scale = setup.options[scaleKeys[name]] ?? files[name]?.scale ?? 1;
    const location = [setup[`${name}File`], readingIn(slots[name])?.name].filter(Boolean).join(":");
    const source = files[name] ? location : `seed ${setup.seed}`;
    const scaled = typeof scale === "number" && scale !== 1 ? `, times ${decimal(scale)}` : "";
    return `${name.toUpperCase()} is ${source}, ${treatmentOf(result[name])}${scaled}`;
  });
  const { bias, c } = storedExtras(files);
  const parts = [
    ...operands,
    setup.recipe !== "tensorwise" && `the scales are ${setup.recipe}`,
    setup.compress !== "none" &&
      (setup.compress === "sparse" ? "A is sparse" : "B is a lookup table"),
    bias ? "there is a bias" : "there is no bias",
    c && "there is a starting accumulator",
    `the output is ${result.out.format}`,
  ];
  return `${parts.filter(Boolean).join("; ")}.`;
}

function Findings({ result, judged }: { result: Identification; judged: string }): JSX.Element {
  const [verdict, ...lines] = result.report;
  return (
    <>
      <p class={`finding ${result.verdict}`}>
        <b>{result.verdict}</b>
        {verdict?.text.slice(result.verdict.length)}
      </p>
      <p class="judged">
        <b>Judged:</b> {judged}
      </p>
      {result.verdict === "wrong" && (result.a.quantized || result.b.quantized) && (
        <p class="rounding">
          The verdict holds only if your kernel quantises as this page does. If it does not, drop
          the codes that it read, or choose its formats as Inputs.
        </p>
      )}
      {result.map && <ErrorMap map={result.map} places={result.places} />}
      <dl class="ledger findings">
        {lines.flatMap(({ label, text }, index) => [
          ...(label ? [<dt key={`label${index}`}>{label}</dt>] : []),
          <dd key={index}>{text}</dd>,
        ])}
      </dl>
      <Warnings warnings={result.warnings} />
    </>
  );
}

export function Identify(props: IdentifyProps): JSX.Element {
  const { files, slots, isComplete } = props.fileState;
  // The form shows what is wrong with operands that are refused.
  const output = isComplete && props.setup.shape ? readingIn(slots.result)?.tensor : undefined;
  // The two sides have no part in the search.
  const setup = useSame(props.setup, /^[xy]([A-Z]\w+)?$/);
  const { resultGpu, resultMode } = props.value;
  const bind = binder(props.value, props.change);
  const search = useAsync(
    useCallback(
      async (signal: AbortSignal) => {
        if (!output) return undefined;
        await pause(typingDelay, signal);
        const contract = {
          ...(resultGpu !== "any" && { gpu: resultGpu }),
          ...(resultMode !== "any" && { fast: resultMode === "fast" }),
        };
        return searcher.run((jobs) => jobs.identify(setup, files, output, contract), signal);
      },
      [setup, files, output, resultGpu, resultMode],
    ),
  );
  return (
    <section class="card" aria-label="Identify">
      <h2>
        Is your kernel right?{" "}
        <small>Drop a GPU's output for this data, to find what gives its bits.</small>
      </h2>
      <FileField name="result" {...props} problem={search.pending ? undefined : search.error} />
      {output && (
        <div class="fields contract">
          <SelectField {...bind("resultGpu", "It ran on")}>
            {options(
              [...new Set(["any", ...mmaemu.gpus.map(({ name }) => name), resultGpu])],
              (name) => (name === "any" ? "Any GPU" : name.toUpperCase()),
            )}
          </SelectField>
          <SelectField {...bind("resultMode", "Its accumulation")}>
            {options(settings.gemm.resultMode.options, (mode) => modeTitles[mode])}
          </SelectField>
        </div>
      )}
      <div class="operand" role="status">
        {search.pending
          ? output && <p class="hint">Searching…</p>
          : search.value && (
              <Findings result={search.value} judged={judgedText(search.value, props)} />
            )}
      </div>
    </section>
  );
}
