import type { OutputTrace } from "libmmaemu";
import type { JSX } from "preact";

import { decimal } from "../parts/text";

/** In the order in which they apply. */
function scalesOf({ plan, alpha, a, b }: OutputTrace): [string, number][] {
  const both: [string, number][] = [
    ["A's scale", a.scale],
    ["B's scale", b.scale],
  ];
  if (plan.scaleOrder === "product") return [["scale", alpha]];
  return plan.scaleOrder === "a-first" ? both : both.reverse();
}

export function Epilogue({ trace }: { trace: OutputTrace }): JSX.Element {
  return (
    <dl class="ledger epilogue">
      <dt>accumulator</dt>
      <dd>{decimal(trace.accumulator)}</dd>
      {scalesOf(trace).flatMap(([label, scale]) => [
        <dt key={label}>{label}</dt>,
        <dd key={`${label} value`}>× {decimal(scale)}</dd>,
      ])}
      {trace.bias !== null && (
        <>
          <dt>bias</dt>
          <dd>+ {decimal(trace.bias)}</dd>
        </>
      )}
      <dt>rounded to fp32</dt>
      <dd>{decimal(trace.scaled)}</dd>
      <dt>cast to {trace.plan.outDtype}</dt>
      <dd>
        <b>{decimal(trace.value)}</b>
      </dd>
    </dl>
  );
}
