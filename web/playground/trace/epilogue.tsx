import type { OutputTrace } from "libmmaemu";
import type { JSX } from "preact";

import { decimal } from "../parts/text";

export function Epilogue({ trace }: { trace: OutputTrace }): JSX.Element {
  return (
    <dl class="ledger epilogue">
      <dt>accumulator</dt>
      <dd>{decimal(trace.accumulator)}</dd>
      <dt>scale</dt>
      <dd>× {decimal(trace.alpha)}</dd>
      <dt>rounded to fp32</dt>
      <dd>{decimal(trace.scaled)}</dd>
      <dt>cast to {trace.plan.outDtype}</dt>
      <dd>
        <b>{decimal(trace.value)}</b>
      </dd>
    </dl>
  );
}
