// Holds a real GPU's output against every modelled unit.
import type { Identification } from "libmmaemu";
import type { JSX } from "preact";
import { useCallback } from "preact/hooks";

import { Background } from "../jobs/background";
import type { GemmCase, ViewProps } from "../link/cases";
import { Warnings } from "../parts/evidence";
import { Problem } from "../parts/fields";
import { pause, useAsync } from "../parts/use-async";
import { FileField } from "./file-field";
import type { FileState } from "./use-files";

/** Its own, so that a search and a comparison do not end each other. */
const searcher = new Background();
const typingDelay = 200;

function Findings({ result }: { result: Identification }): JSX.Element {
  const [verdict, ...lines] = result.report;
  return (
    <>
      <p class={`finding ${result.verdict}`}>
        <b>{result.verdict}</b>
        {verdict?.text.slice(result.verdict.length)}
      </p>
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

export function Identify(props: ViewProps<GemmCase> & { fileState: FileState }): JSX.Element {
  const { files, slots } = props.fileState;
  const output = slots.result?.isReading ? undefined : slots.result?.tensor;
  // The two sides have no part in the search.
  const settings = JSON.stringify(props.value, (key, item: unknown) =>
    /^([xy]([A-Z]\w+)?|row|column)$/.test(key) ? undefined : item,
  );
  const {
    value: result,
    error,
    pending,
  } = useAsync(
    useCallback(
      async (signal: AbortSignal) => {
        if (!files || !output) return undefined;
        await pause(typingDelay, signal);
        return searcher.run(
          (jobs) => jobs.identify(JSON.parse(settings) as GemmCase, files, output),
          signal,
        );
      },
      [settings, files, output],
    ),
  );
  return (
    <section class="card" aria-label="Identify">
      <h2>
        Is your kernel right?{" "}
        <small>Drop a GPU's output for this data, to find what gives its bits.</small>
      </h2>
      <FileField name="result" {...props} />
      <div role="status">
        {pending
          ? files && output && <p class="hint">Searching…</p>
          : result && <Findings result={result} />}
      </div>
      <Problem>{pending ? undefined : error}</Problem>
    </section>
  );
}
