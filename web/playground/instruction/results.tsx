// The answers: the compared presets as cards, and all of them in a table.
import type { Unit } from "libmmaemu";
import type { JSX } from "preact";
import { useCallback } from "preact/hooks";

import { presetNames, vendorOf, vendors } from "../library";
import { Badge } from "../parts/evidence";
import { groupedOptions } from "../parts/fields";
import { counted, decimal, percent, presetTitle, distance } from "../parts/text";
import { pause, useAsync } from "../parts/use-async";
import { type Evaluation, everyResult, type Panel, type Result } from "./evaluate";

function unitText({ family, summary, block, term, result, late, twoFp16Steps }: Unit): string {
  if (family !== "nvidia") return `blocks of ${block}, ${summary}`;
  const bits = term === result ? `keeps ${term} bits` : `keeps ${term} bits, stores ${result}`;
  return `blocks of ${block}${twoFp16Steps ? " in two steps" : ""}, ${bits}${late ? ", adds c last" : ""}`;
}

const exactText = ({ exact, isExactRounded }: Evaluation): string =>
  (isExactRounded ? "≈" : "") + decimal(exact);

function errorText({ value, ulps, isNearest, isExact }: Result): string {
  if (isExact) return Number.isFinite(value) ? "exact" : "as in IEEE arithmetic";
  if (Math.abs(value) === Infinity) return "overflows";
  if (ulps === 0) return "the nearest";
  if (Number.isNaN(ulps)) return "not a number";
  return `${ulps < 0 ? "-" : "+"}${distance(Math.abs(ulps))}${isNearest ? ", the nearest" : ""}`;
}

/** As large as its card allows, on one line. */
function Big({ text }: { text: string }): JSX.Element {
  return (
    <p class="number" style={{ "--length": text.length }}>
      {text}
    </p>
  );
}

export function ExactCard({ evaluation }: { evaluation: Evaluation }): JSX.Element {
  const { of } = evaluation;
  const products = counted(of.a.length * of.repeat, "product");
  const extra =
    of.sum === "chain" ? (of.c === 0 ? "" : " and c") : of.scale === 1 ? "" : ", scaled";
  return (
    <section class="card score exact" aria-label="Exact sum">
      <h2>Exact sum</h2>
      <Big text={exactText(evaluation)} />
      <p class="hint">
        of {products}
        {extra}
      </p>
    </section>
  );
}

interface ScoreProps {
  panel: Panel;
  position: number;
  onChoose: (preset: string) => void;
}

export function ScoreCard({ panel, position, onChoose }: ScoreProps): JSX.Element {
  return (
    <section class="card score" aria-label={`Result ${position}`}>
      <div class="title">
        <select
          aria-label={`Preset ${position}`}
          value={panel.preset}
          onChange={({ currentTarget }) => {
            onChoose(currentTarget.value);
          }}
        >
          {groupedOptions(
            vendors.map((vendor) => [
              vendor,
              presetNames().filter((name) => vendorOf(name) === vendor),
            ]),
            presetTitle,
          )}
        </select>
        {"plan" in panel && <Badge maturity={panel.plan.presetMaturity} />}
      </div>
      {"reason" in panel ? (
        <p class="problem">{panel.reason}</p>
      ) : (
        <>
          <Big text={decimal(panel.value)} />
          <p class="hint">
            <span class={panel.isNearest ? undefined : "losing"}>{errorText(panel)}</span>
            {panel.error >= 1e-4 && Number.isFinite(panel.error) && (
              <span> {percent(panel.error)} off</span>
            )}
          </p>
        </>
      )}
    </section>
  );
}

/** The results and the notes again, for controls from which the cards are out of sight. */
export function Readout({ evaluation }: { evaluation: Evaluation }): JSX.Element {
  const values = evaluation.panels.map((panel) => [
    presetTitle(panel.preset),
    "value" in panel ? decimal(panel.value) : "none",
  ]);
  return (
    <div class="readout" aria-hidden="true">
      <dl>
        {[["Exact", exactText(evaluation)], ...values].map(([name, text], index) => (
          <div key={index}>
            <dt>{name}</dt>
            <dd>{text}</dd>
          </div>
        ))}
      </dl>
      <p class="rounding">{evaluation.of.notes.join(" ")}</p>
    </div>
  );
}

export function PanelTitle({ result }: { result: Result }): JSX.Element {
  return (
    <h2 class="panel-title">
      <b>{presetTitle(result.preset)}</b> {unitText(result.plan.unit)}
    </h2>
  );
}

export function ResultsTable({ evaluation }: { evaluation: Evaluation }): JSX.Element | null {
  const { value: table } = useAsync(
    useCallback(
      async (signal) => {
        // A long sum on every preset would hold up the frame that shows the edit.
        await new Promise(requestAnimationFrame);
        await pause(0, signal);
        return { ...evaluation, results: await everyResult(evaluation) };
      },
      [evaluation],
    ),
  );
  if (!table) return null;
  const { format, results } = table;
  const refusals = results.filter((result) => "reason" in result);
  return (
    <section class="card" aria-label="Every preset">
      <h2>Every preset</h2>
      <table class="listing stacked presets">
        <thead>
          <tr>
            <th>Preset</th>
            <th>Result</th>
            <th>Bits in {format}</th>
            <th>Error</th>
            <th>Evidence</th>
          </tr>
        </thead>
        <tbody>
          <tr>
            <th scope="row">Exact sum</th>
            <td class="mono">{exactText(table)}</td>
            <td colSpan={3} />
          </tr>
          {results
            .filter((result) => "plan" in result)
            .map((result) => (
              <tr key={result.preset} data-preset={result.preset}>
                <th scope="row">
                  {presetTitle(result.preset)}
                  <small>
                    {result.preset}: {unitText(result.plan.unit)}
                  </small>
                </th>
                <td class="mono">{decimal(result.value)}</td>
                <td class="mono bits-cell">{result.bits}</td>
                <td class="ulps-cell">{errorText(result)}</td>
                <td class="evidence">
                  <Badge maturity={result.plan.presetMaturity} /> {result.plan.evidence}
                </td>
              </tr>
            ))}
          {refusals.map(({ preset, reason }) => (
            <tr key={preset} class="refused">
              <th scope="row">{presetTitle(preset)}</th>
              <td colSpan={4}>{reason}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}
