// The data, and the two builds that are compared.
import type { AttentionKernel, AttentionPlan } from "libmmaemu";
import type { JSX } from "preact";

import { type AttentionCase, settings, type ViewProps } from "../link/cases";
import { Badge, Warnings } from "../parts/evidence";
import { binder, options, Problem, SelectField, TextField } from "../parts/fields";
import { count } from "../parts/text";
import type { Side } from "./problem";

const codecs = settings.attention;
const kernelTitles: Record<AttentionKernel, string> = {
  torch: "PyTorch's FlashAttention-2",
  fa2: "FlashAttention-2",
  fa3: "FlashAttention-3",
  "fa3-vllm": "vLLM's FlashAttention-3",
};
const gpus = [
  "a100",
  "rtx3090",
  "rtx4090",
  "l40s",
  "h100-pcie",
  "h100-sxm",
  "h200",
  "b200",
  "rtx5090",
];
const sourceTitles = { explicit: "given", rule: "by the build's rule", assumed: "assumed" };

export const sideTitle = (value: AttentionCase, side: Side): string =>
  `${side.toUpperCase()}: ${kernelTitles[value[`${side}Kernel`]]} on ${value[`${side}Gpu`]}`;

export function DataForm({ value, change }: ViewProps<AttentionCase>): JSX.Element {
  const bind = binder(value, change);
  return (
    <section class="card" aria-label="Data">
      <h2>Data</h2>
      <div class="fields">
        <SelectField {...bind("inputs", "Format")}>{options(codecs.inputs.options)}</SelectField>
        <SelectField {...bind("size", "Head size")}>{options(codecs.size.options)}</SelectField>
        <TextField {...bind("keys", "Most keys")} codec={codecs.keys} />
        <TextField {...bind("mean", "Mean of V")} codec={codecs.mean} />
        <TextField {...bind("seed", "Seed")} codec={codecs.seed} />
      </div>
      <p class="hint">
        Q, K and V are seeded, on a bell curve with a deviation of 1.15, and there is no mask. With
        a mean of 0, V's terms cancel and the sums stay small.
      </p>
    </section>
  );
}

export function SideForm(
  props: ViewProps<AttentionCase> & { side: Side; plan?: AttentionPlan; problem?: string },
): JSX.Element {
  const { side, plan, value } = props;
  const bind = binder(value, props.change);
  const name = side.toUpperCase();
  return (
    <section class="card" aria-label={`Side ${name}`}>
      <h2>
        <span class={`mark ${side}`}>{name}</span>
      </h2>
      <SelectField {...bind(`${side}Kernel`, "Build")}>
        {options(codecs.xKernel.options, (kernel) => kernelTitles[kernel])}
      </SelectField>
      <div class="fields">
        <SelectField {...bind(`${side}Gpu`, "GPU")}>
          {options([...new Set([...gpus, value[`${side}Gpu`]])])}
        </SelectField>
        <TextField
          {...bind(`${side}Splits`, "Splits of the keys")}
          codec={codecs.xSplits}
          suggestions={["auto", "1", "16", "128"]}
        />
      </div>
      <Problem>{props.problem}</Problem>
      {plan && (
        <>
          <ul class="facts">
            <li>
              <Badge maturity={plan.maturity} /> {plan.preset}: {plan.evidence}
            </li>
            <li>
              At {count(plan.keys)} keys: blocks of {plan.keyBlock}, S = {plan.splits},{" "}
              {sourceTitles[plan.splitsSource]}
            </li>
          </ul>
          <Warnings warnings={plan.warnings.filter(({ evidence }) => !evidence)} />
        </>
      )}
    </section>
  );
}
