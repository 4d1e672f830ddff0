// The steps by which a profile finds the split.
import type { Explanation } from "libmmaemu";
import type { JSX } from "preact";

const questionsWith = (predicts: boolean): string[] => [
  "Did the caller give a split?",
  "Is the workspace empty?",
  "Is the shape in the table?",
  "Can cuBLASLt be asked?",
  "Is the product too large to split?",
  ...(predicts ? ["Can it be predicted?"] : []),
  "May S = 1 be assumed?",
];

export function Steps({
  steps,
  predicts,
}: {
  steps: Explanation["steps"];
  predicts: boolean;
}): JSX.Element {
  return (
    <ol class="steps">
      {questionsWith(predicts).map((question, index) => {
        const step = steps[index];
        const [kind, verdict] = step
          ? step.decided
            ? ["decides", "Yes"]
            : ["passes", "No"]
          : ["unreached", "Not reached"];
        return (
          <li key={question} class={kind} aria-current={step?.decided ? "step" : undefined}>
            <b>{question}</b>
            <span>
              {verdict}
              {step && `: ${step.reason}`}
            </span>
          </li>
        );
      })}
    </ol>
  );
}
