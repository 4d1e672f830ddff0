// A plan's platform, maturity, split and warnings.
import type { Explanation, GemmResult, SplitSource } from "libmmaemu";
import type { JSX } from "preact";

import { Badge, Warnings } from "./evidence";
import { percent, splitTitle } from "./text";

const sourceTitles: Record<SplitSource, string> = {
  explicit: "given",
  workspace0: "no workspace",
  table: "recorded",
  "live-query": "asked of the GPU",
  envelope: "inferred",
  predicted: "predicted",
  assumed: "assumed",
  preset: "not looked up",
};

export function PlanSummary({ plan }: { plan: Explanation | GemmResult["plan"] }): JSX.Element {
  const { platform, split, presetMaturity } = plan;
  const evidence = plan.evidence ?? "";
  const isWarnedOf = plan.warnings.some((warning) => warning.evidence === evidence);
  const device = platform?.device;
  return (
    <>
      <ul class="facts">
        {device && (
          <li>
            {device.gpu}, cuBLASLt {device.cublaslt}
            {platform.caller && `, ${platform.caller}`}
          </li>
        )}
        {presetMaturity && (
          <li>
            <Badge maturity={presetMaturity} /> {plan.preset}
            {!isWarnedOf && `: ${evidence}`}
          </li>
        )}
        {split && (
          <li>
            {splitTitle(split)}: {sourceTitles[split.source]},{" "}
            {split.verified ? "verified" : "not verified"}
            {split.confidence !== null && `, with a confidence of ${percent(split.confidence)}`}
          </li>
        )}
      </ul>
      <Warnings warnings={plan.warnings} notes={plan.notes} />
    </>
  );
}
