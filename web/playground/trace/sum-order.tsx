import type { OutputTrace } from "libmmaemu";
import type { JSX } from "preact";

import { decimal } from "../parts/text";

export const addendName = (splits: number[]): string => {
  const sum = splits.map((split) => `p${split}`).join(" + ");
  return splits.length > 1 ? `(${sum})` : sum;
};

/** The running total, as each split's partial sum joins it. */
export function SumOrder({ trace }: { trace: OutputTrace }): JSX.Element {
  return (
    <dl class="ledger additions">
      {trace.plan.schedule.order.flatMap((splits, index) => [
        <dt key={`name${index}`}>
          {index > 0 && "+ "}
          {addendName(splits)}
        </dt>,
        <dd key={index}>{decimal(trace.additions[index]?.total ?? NaN)}</dd>,
      ])}
    </dl>
  );
}
