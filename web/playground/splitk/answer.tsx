// Whether, and where, the batch size changes the split.
import type { JSX } from "preact";

import { count, counted, percent, splitTitle } from "../parts/text";
import type { Range, Stretch } from "./job";

const mostListed = 5;

export const sizes = ({ from, to }: Pick<Range, "from" | "to">): string =>
  from === to ? count(from) : `${count(from)}–${count(to)}`;

export const splitOf = ({ S, scheme }: Pick<Range, "S" | "scheme">): string =>
  S === null ? "unknown" : splitTitle({ S, scheme: scheme ?? "" });

const sizesIn = (stretches: Pick<Stretch, "from" | "to">[]): number =>
  stretches.reduce((sum, { from, to }) => sum + to - from + 1, 0);

const stretchesKnownAs = (how: Stretch["known"], ranges: Range[]): Stretch[] =>
  ranges.flatMap(({ stretches }) => stretches.filter(({ known }) => known === how));

/** An assumed split is no better than an unknown one. */
const isKnown = ({ stretches: [first] }: Range): boolean =>
  first?.known !== "unknown" && first?.known !== "assumed";

function listed(items: string[]): string {
  const more = items.length - mostListed;
  return items.slice(0, mostListed).join(", ") + (more > 0 ? ` and ${count(more)} more` : "");
}

interface Wording {
  headline: string;
  details: string[];
}

function changesIn(ranges: Range[]): Wording {
  const [known, unknown] = [ranges.filter(isKnown), ranges.filter((range) => !isKnown(range))];
  const last = count(ranges.at(-1)?.to ?? 1);
  const changes = known.flatMap((after, index) => {
    const before = known[index - 1];
    if (!before || splitOf(before) === splitOf(after)) return [];
    const place =
      after.from === before.to + 1
        ? `at M = ${count(after.from)}`
        : `between M = ${count(before.to)} and ${count(after.from)}`;
    return [{ before, after, place }];
  });
  const gaps =
    unknown.length > 0
      ? [
          `No recording settles ${counted(sizesIn(unknown), "size")} up to ${last}: M = ${listed(unknown.map(sizes))}.`,
        ]
      : [];

  const [first, ...later] = changes;
  if (first) {
    const { before, after, place } = first;
    // The share is against the last split, which may be an assumed one.
    const share =
      after.changedShare === null ||
      ranges.findLast(({ S, to }) => S !== null && to < after.from) !== before
        ? ""
        : `, and ${percent(after.changedShare)} of sampled outputs with it`;
    const again =
      later.length > 0 ? [`It changes again ${listed(later.map((each) => each.place))}.`] : [];
    return {
      headline: `Changes ${place}`,
      details: [
        `The split goes from “${splitOf(before)}” to “${splitOf(after)}”${share}.`,
        ...again,
        ...gaps,
      ],
    };
  }
  const [only] = known;
  if (!only)
    return { headline: "Unknown", details: [`No M up to ${last} is recorded or can be inferred.`] };
  if (unknown.length > 0)
    return {
      headline: "Unknown",
      details: [`It is ${splitOf(only)} wherever it is known.`, ...gaps],
    };
  const inferred = sizesIn(stretchesKnownAs("inferred", known));
  const isGiven = only.stretches[0]?.known === "given";
  const recorded = sizesIn(stretchesKnownAs("recorded", known));
  const basis =
    recorded < sizesIn(known)
      ? `That is inferred for ${counted(inferred, "size")}, and recorded for ${count(recorded)}.`
      : "Each size is recorded.";
  return {
    headline: "Never changes",
    details: [
      `It is ${splitOf(only)} at every M up to ${last}.`,
      isGiven ? "The call leaves cuBLASLt no choice." : basis,
    ],
  };
}

export function answerOf(ranges: Range[]): Wording {
  const { headline, details } = changesIn(ranges);
  const predicted = stretchesKnownAs("predicted", ranges);
  if (predicted.length > 0) {
    return {
      headline: `Likely ${headline.charAt(0).toLowerCase()}${headline.slice(1)}`,
      details: [
        ...details,
        `It is predicted for ${counted(sizesIn(predicted), "size")}: M = ${listed(predicted.map(sizes))}.`,
      ],
    };
  }
  const likely = ranges.flatMap(({ predictions }) => predictions);
  const split = likely
    .filter(({ S }) => S > 1)
    .map((each) => `“${splitOf(each)}” at M = ${sizes(each)}`);
  if (likely.length > 0)
    details.push(`A prediction gives ${split.length > 0 ? listed(split) : "S = 1 there"}.`);
  return { headline, details };
}

export function Answer({ ranges }: { ranges: Range[] }): JSX.Element {
  const { headline, details } = answerOf(ranges);
  return (
    <>
      <p class="headline">{headline}</p>
      <p class="hint">{details.join(" ")}</p>
    </>
  );
}
