// Each layer of a model, from its config.json.
import type { PlanOptions } from "libmmaemu";
import type { JSX } from "preact";
import { useCallback, useState } from "preact/hooks";

import { Background } from "../jobs/background";
import { settings, type SplitCase, type ViewProps } from "../link/cases";
import { Warnings } from "../parts/evidence";
import { binder, Problem, TextField } from "../parts/fields";
import { FileDrop } from "../parts/file-drop";
import { count } from "../parts/text";
import { pause, useAsync } from "../parts/use-async";
import { answerOf } from "./answer";
import type { ModelMap } from "./job";

/** One byte past the library's limit, so that a checkpoint is refused without being read. */
const mostBytes = 2 ** 24 + 1;

const worker = new Background();

function Layer({
  layer,
  change,
}: { layer: ModelMap["layers"][number] } & Pick<ViewProps<SplitCase>, "change">): JSX.Element {
  const { names, n, k, ranges, refusal } = layer;
  const { headline, details } = refusal
    ? { headline: "Rejected", details: [refusal] }
    : answerOf(ranges);
  return (
    <tr>
      <th scope="row">
        <button
          class="link"
          onClick={() => {
            change({ n, k });
          }}
        >
          {names.join(", ")}
        </button>
        <div class="hint">
          N&nbsp;=&nbsp;{count(n)}, K&nbsp;=&nbsp;{count(k)}
        </div>
      </th>
      <td>
        <b>{headline}</b>
        <span class="hint">{details.join(" ")}</span>
      </td>
    </tr>
  );
}

export function OwnModel({
  value,
  change,
  call,
}: ViewProps<SplitCase> & { call: { options: PlanOptions } }): JSX.Element {
  const [file, setFile] = useState<File>();
  const { to, tensorParallel } = value;
  const {
    value: model,
    error,
    pending,
  } = useAsync(
    useCallback(
      async (signal: AbortSignal) => {
        if (!file) return undefined;
        const config = new Uint8Array(await file.slice(0, mostBytes).arrayBuffer());
        await pause(100, signal);
        return worker.run(
          (jobs) => jobs.mapModel(to, config, tensorParallel, call.options),
          signal,
        );
      },
      [file, to, tensorParallel, call],
    ),
  );
  const status = pending ? "Reading it…" : model?.modelType;
  return (
    <section class="card" aria-label="Your model" aria-busy={file && pending}>
      <h2>
        Every layer of your model <small>With the call above, up to M = {count(to)}.</small>
      </h2>
      <FileDrop
        label="A model's config.json"
        accept=".json"
        onFiles={([chosen]) => {
          if (chosen) setFile(chosen);
        }}
      >
        <b>{file?.name ?? "A Hugging Face config.json"}</b>
        <span role="status">{file ? status : "Drop it here. It stays in this page."}</span>
      </FileDrop>
      {file && (
        <div class="fields ranks">
          <TextField
            {...binder(value, change)("tensorParallel", "Tensor-parallel size")}
            codec={settings.splitk.tensorParallel}
          />
        </div>
      )}
      <Problem>{pending ? undefined : error}</Problem>
      {model && (
        <div class={pending ? "stale" : undefined} inert={pending}>
          <table class="listing layers">
            <thead>
              <tr>
                <th>Layer</th>
                <th>Does the batch size change its split?</th>
              </tr>
            </thead>
            <tbody>
              {model.layers.map((layer) => (
                <Layer key={layer.names[0]} {...{ layer, change }} />
              ))}
            </tbody>
          </table>
          <Warnings warnings={[]} notes={model.notes} />
        </div>
      )}
    </section>
  );
}
