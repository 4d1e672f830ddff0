import type { JSX } from "preact";
import { useCallback, useLayoutEffect, useRef, useState } from "preact/hooks";

import type { GemmCase, ViewProps } from "../link/cases";
import { Problem, TextField } from "../parts/fields";
import { integer } from "../link/codecs";
import { count, counted, messageOf, percent, relative, distance } from "../parts/text";
import { useAsync } from "../parts/use-async";
import { CellDetails } from "./cell";
import { Growth, GrowthKey, Histogram } from "./charts";
import { HeatMap } from "./heat-map";
import type { Report, SideReport } from "./job";
import { SideMark } from "./side-form";
import { worker } from "./use-run";

const stages = {
  quantizing: "Quantising",
  accumulating: "Accumulating",
  casting: "Final cast",
  total: "In all",
};

function Verdict({
  report,
  open,
}: {
  report: Report;
  open: (row: number, column: number) => void;
}): JSX.Element {
  const { differing, shape, largest, furthest, oneNan, error, nonFinite } = report;
  const outputs = shape.M * shape.N;
  return (
    <section class="card verdict" aria-label="Verdict">
      <p class="number">{percent(differing / outputs)}</p>
      <h2>
        {report.of.y === "exact"
          ? "of the outputs are not the exact product, rounded"
          : "of the outputs differ"}
      </h2>
      <dl class="ledger">
        <dt>outputs</dt>
        <dd>
          {count(differing)} of {count(outputs)}
        </dd>
        <dt>furthest apart</dt>
        <dd>
          <button
            class="link"
            title="Open it. Ulps are many where an output is near zero."
            onClick={() => {
              open(Math.floor(furthest / shape.N), furthest % shape.N);
            }}
          >
            {distance(largest)}
          </button>
        </dd>
        <dt>relative difference, RMS</dt>
        <dd>{nonFinite < outputs ? relative(error) : "none"}</dd>
        {nonFinite > 0 && (
          <>
            <dt class="losing">NaN or Inf, not in the RMS</dt>
            <dd class="losing">{count(nonFinite)}</dd>
          </>
        )}
        {oneNan > 0 && (
          <>
            <dt>NaN on one side</dt>
            <dd>{count(oneNan)}</dd>
          </>
        )}
      </dl>
    </section>
  );
}

function Blame({ sides }: { sides: SideReport[] }): JSX.Element {
  const largest = Math.max(
    ...sides.flatMap(({ errors }) => [
      errors.total,
      errors.quantizing,
      errors.accumulating,
      errors.casting,
    ]),
  );
  const [sampled] = sides.map(({ errors }) => errors);
  return (
    <section class="card blame" aria-label="Error by stage">
      <h2>
        Error by stage <small>relative RMS, on {counted(sampled?.samples ?? 0, "output")}</small>
      </h2>
      <table class="listing">
        <thead>
          <tr>
            <th>Stage</th>
            {sides.map(({ side }) => (
              <th key={side}>
                <SideMark side={side} />
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {(Object.keys(stages) as (keyof typeof stages)[]).map((stage) => (
            <tr key={stage}>
              <th scope="row">{stages[stage]}</th>
              {sides.map(({ side, errors }) => (
                <td key={side}>
                  <span class="mono">{errors.samples > 0 ? relative(errors[stage]) : "none"}</span>
                  <span class="track">
                    <i class={side} style={{ width: `${(100 * errors[stage]) / largest || 0}%` }} />
                  </span>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {sampled && sampled.nonFinite > 0 && (
        <p class="hint">{counted(sampled.nonFinite, "sample")} with NaN or Inf left out.</p>
      )}
    </section>
  );
}

function Downloads({ sides }: { sides: SideReport[] }): JSX.Element {
  const [error, setError] = useState<string>();
  const save = async ({ side }: SideReport, extension: string): Promise<void> => {
    const download = `${side}.${extension}`;
    try {
      const href = URL.createObjectURL(
        new Blob([await worker.run((jobs) => jobs.fileOf(side, download))]),
      );
      Object.assign(document.createElement("a"), { href, download }).click();
      setTimeout(() => {
        URL.revokeObjectURL(href);
      }, 60_000);
    } catch (problem) {
      setError(messageOf(problem));
    }
  };
  return (
    <section class="card" aria-label="Downloads">
      <h2>
        Download{" "}
        <small>The hash is the SHA-256 of the elements alone, which the command prints too.</small>
      </h2>
      {sides.map((report) => (
        <div class="actions download" key={report.side}>
          <SideMark side={report.side} />
          {["npy", "safetensors"].map((extension) => (
            <button key={extension} onClick={() => void save(report, extension)}>
              {report.side}.{extension}
            </button>
          ))}
          <code>{report.sha256}</code>
        </div>
      ))}
      <Problem>{error}</Problem>
    </section>
  );
}

interface ResultsProps extends ViewProps<GemmCase> {
  report: Report;
  isCurrent: boolean;
}

export function Results({ report, isCurrent, value, change }: ResultsProps): JSX.Element {
  const { M, N } = report.shape;
  const { row, column } = value;
  const isOpen = isCurrent && row >= 0 && row < M && column >= 0 && column < N;
  const { value: opened, error } = useAsync(
    useCallback(
      async () =>
        isOpen
          ? { report, cell: await worker.run((jobs) => jobs.openCell(row, column)) }
          : undefined,
      [isOpen, report, row, column],
    ),
  );

  // A click's answer may begin below the fold.
  const details = useRef<HTMLDivElement>(null);
  const wasClicked = useRef(false);
  useLayoutEffect(() => {
    if (wasClicked.current) details.current?.scrollIntoView({ block: "nearest" });
    wasClicked.current = false;
  }, [opened]);
  const open = (chosenRow: number, chosenColumn: number): void => {
    change({ row: chosenRow, column: chosenColumn });
  };
  const reveal: typeof open = (...place) => {
    wasClicked.current = true;
    open(...place);
  };
  const indexCodec = (size: number) => {
    const codec = integer(0, size - 1, 0);
    return {
      parse: (text: string) => (text === "" ? -1 : codec.parse(text)),
      write: (index: number) => (index < 0 ? "" : String(index)),
    };
  };

  return (
    <div class={isCurrent ? "results" : "results stale"} inert={!isCurrent}>
      <div class="row verdicts">
        <Verdict report={report} open={reveal} />
        <Blame sides={report.sides} />
      </div>
      <div class="row maps">
        <section class="card" aria-label="Heat map">
          <h2>
            Where they differ <small>Click an output to open it.</small>
          </h2>
          <div>
            <HeatMap
              report={report}
              place={isOpen ? [row, column] : undefined}
              onPick={open}
              onClick={reveal}
            />
          </div>
          <div class="fields place">
            <TextField
              label="Row"
              codec={indexCodec(M)}
              value={row}
              onChange={(index) => {
                open(index, Math.max(column, 0));
              }}
            />
            <TextField
              label="Column"
              codec={indexCodec(N)}
              value={column}
              onChange={(index) => {
                open(Math.max(row, 0), index);
              }}
            />
          </div>
          <Problem>
            {error ??
              (isCurrent && (row >= M || column >= N)
                ? `There is no output [${row}, ${column}] in this product.`
                : undefined)}
          </Problem>
        </section>
        <section class="card" aria-label="Histogram">
          <h2>
            How far apart <small>in steps of {report.of.out}</small>
          </h2>
          <Histogram report={report} />
        </section>
      </div>
      {opened && (
        <div class="anchored">
          <div class="anchor" ref={details} />
          <CellDetails {...opened} />
        </div>
      )}
      {report.growth.length > 0 && (
        <section class="card" aria-label="Growth with K">
          <div class="toolbar">
            <h2>
              As K grows{" "}
              <small>
                the unsplit accumulators of {report.corner.join(" × ")} outputs, against their exact
                sums
              </small>
            </h2>
            <GrowthKey points={report.growth} />
          </div>
          <div class="row halves">
            <div>
              <h3>
                Error <small>relative RMS</small>
              </h3>
              <Growth points={report.growth} measure="error" />
            </div>
            <div>
              <h3>
                Shrinkage <small>the share by which cutting pulls sums toward zero</small>
              </h3>
              <Growth points={report.growth} measure="shrinkage" />
            </div>
          </div>
        </section>
      )}
      <Downloads sides={report.sides} />
    </div>
  );
}
