// Where the compared presets agree: why, and a small change that parts them.
import type { Format } from "libmmaemu";
import type { JSX } from "preact";
import { useCallback } from "preact/hooks";

import { formatsOf, nearestCode, valueOf } from "../library";
import { type InstructionCase, mostProducts, mostRowLength } from "../link/cases";
import { decimal } from "../parts/text";
import { pause, useAsync } from "../parts/use-async";
import { isCut, type Page } from "../trace/chain";
import { answerOf, type Evaluation, operandsOf, type Result } from "./evaluate";
import { openingCase } from "./gallery";
import { filled, sumOf } from "./sum";

type Drawn = Result & { page: Page };

interface Offer {
  label: string;
  changes: Partial<InstructionCase>;
}

const held = (value: number, format: Format): number => valueOf(nearestCode(value, format), format);

const distinct = (items: unknown[]): number => new Set(items).size;

function reasonFor(panels: Drawn[], { format, exact }: Evaluation): string {
  if (
    distinct(panels.map(({ plan, trace }) => JSON.stringify([plan.unit, trace?.plan.chunk]))) === 1
  ) {
    return "These presets have the same arithmetic for these inputs, so they always do. Choose another.";
  }
  if (!Number.isFinite(exact))
    return "A NaN or an Inf decides the sum, and every tensor core treats those alike.";
  if (distinct(panels.map(({ trace }) => trace?.accumulator)) > 1) {
    return `Their accumulators differ, but the scale and the cast to ${format} round them to one value.`;
  }
  if (panels.some(({ value }) => !Number.isFinite(value)))
    return `The sum overflows ${format} in each.`;
  const chains = panels.flatMap(({ trace }) => trace?.splits[0]?.chains ?? []);
  const steps = panels.flatMap(({ page }) => page.steps);
  const isAnyCut =
    steps.some(
      ({ terms, parts, sum, result }) => sum !== result || [...terms, ...parts].some(isCut),
    ) ||
    (chains.length > 0
      ? chains.some((chain) => chain.result !== chain.exact)
      : !panels[0]?.isExact);
  if (isAnyCut) return "Bits are lost, but the losses come to the same in each.";
  if (!panels[0]?.isExact)
    return "No tensor core loses a bit, and the rounding afterwards is the same for all.";
  const narrowest = Math.min(...panels.map(({ plan }) => plan.unit.term || plan.unit.result));
  return (
    "Tensor cores differ only in what they cut, and here they lose nothing. Small integers " +
    `and terms of like size fit in the ${narrowest} bits that all of these keep.`
  );
}

/** Each is one edit: the output's format, the mode, one more product, or another c. */
function* nearbyCases({ given, of: value, exact }: Evaluation): Generator<Offer> {
  if (value.sum !== "chain" && value.out !== "fp32") {
    yield { label: "Switch the output to fp32", changes: { out: "fp32" } };
  }
  if (value.sum === "slow") yield { label: "Accumulate fast", changes: { sum: "fast" } };
  const { aFormat, bFormat } = formatsOf(value.inputs);
  const length = value.a.length + 1;
  const unscaled = value.sum === "chain" ? exact : exact / value.scale;
  const top = Math.floor(Math.log2(Math.abs(unscaled) || 1));
  if (length <= mostRowLength && length * value.repeat <= mostProducts && Number.isFinite(top)) {
    // A product that falls below some cuts, then one that lifts the cuts above the others.
    const distances = Array.from({ length: 24 }, (_, index) => 8 + index);
    for (const power of [...distances.map((by) => top - by), ...distances.map((by) => top + by)]) {
      const a = held((unscaled > 0 ? -1 : 1) * 2 ** Math.floor(power / 2), aFormat);
      const b = held(2 ** Math.ceil(power / 2), bFormat);
      yield {
        label: `Add the product ${decimal(a)} × ${decimal(b)}`,
        changes: { a: filled(given.a, length).with(-1, a), b: filled(given.b, length).with(-1, b) },
      };
    }
  }
  if (value.sum === "chain") yield { label: "Start from c = 0.1", changes: { c: 0.1 } };
}

async function findOffer(evaluation: Evaluation, signal: AbortSignal): Promise<Offer> {
  const presets = evaluation.panels.filter((panel) => "page" in panel).map(({ preset }) => preset);
  for (const offer of nearbyCases(evaluation)) {
    await pause(0, signal);
    const value = sumOf({ ...evaluation.given, ...offer.changes });
    const operands = operandsOf(value);
    const answers = await Promise.all(presets.map((preset) => answerOf(value, operands, preset)));
    if (distinct(answers.map(({ code }) => code)) > 1)
      return { ...offer, label: `${offer.label}, and they differ` };
  }
  return { label: "Open a case in which they differ", changes: openingCase(evaluation.given) };
}

interface AgreementProps {
  evaluation: Evaluation;
  change: (changes: Partial<InstructionCase>) => void;
}

function OfferButton({ evaluation, change }: AgreementProps): JSX.Element | null {
  const { value: offer, pending } = useAsync(
    useCallback((signal) => findOffer(evaluation, signal), [evaluation]),
  );
  if (!offer) return null;
  return (
    <button
      class="primary"
      aria-disabled={pending}
      onClick={() => {
        if (!pending) change(offer.changes);
      }}
    >
      {offer.label}
    </button>
  );
}

export function Agreement(props: AgreementProps): JSX.Element | null {
  const panels = props.evaluation.panels.filter((panel) => "page" in panel);
  if (panels.length < 2 || distinct(panels.map(({ code }) => code)) > 1) return null;
  return (
    <div class="notice agreement">
      <p>
        <strong>They agree.</strong> {reasonFor(panels, props.evaluation)}
      </p>
      <OfferButton {...props} />
    </div>
  );
}
