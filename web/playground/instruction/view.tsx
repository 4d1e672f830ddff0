// One sum, on every tensor core.
import type { JSX } from "preact";
import { useCallback, useMemo, useState } from "preact/hooks";

import type { Custom, InstructionCase, ViewProps } from "../link/cases";
import { toFragment } from "../link/fragment";
import { CustomPreset } from "../parts/custom-preset";
import { Warnings } from "../parts/evidence";
import { Problem } from "../parts/fields";
import { Heading } from "../parts/share";
import { count } from "../parts/text";
import { useAsync } from "../parts/use-async";
import { BitsKey, type Columns, columnsFor } from "../trace/bits";
import { Diagram, Stepper } from "../trace/diagram";
import { Epilogue } from "../trace/epilogue";
import { Agreement } from "./agreement";
import { Editor, type Place } from "./editor";
import { evaluate, type Evaluation, type Panel } from "./evaluate";
import { caseOf, type Exhibit, gallery, sumKey } from "./gallery";
import { programsOf } from "./programs";
import { ExactCard, PanelTitle, Readout, ResultsTable, ScoreCard } from "./results";
import { Settings } from "./settings";
import { sumOf } from "./sum";

const ownStory =
  "A tensor core lines a block of products up under the largest, cuts off the bits that stick out, and " +
  "adds the rest. Each generation has its own size of block and its own cut, and AMD's also floor and round.";

const counts = ["three", "four", "five", "six"];

interface DrawingProps {
  panel: Panel;
  position: number;
  at: number;
  columns: Columns;
  isMarked: (k: number) => boolean;
}

function Drawing({ panel, position, at, columns, isMarked }: DrawingProps): JSX.Element {
  if ("reason" in panel) return <div />;
  const chains = panel.trace?.splits[0]?.chains ?? [];
  const index = chains.findLastIndex(({ kRanges }) => kRanges.some(([begin]) => begin <= at));
  return (
    <section class="card drawing" aria-label={`Diagram ${position}`}>
      <PanelTitle result={panel} />
      {chains.length > 1 && (
        <p class="hint">
          Chain {count(index + 1)} of {count(chains.length)}. Those before it sum to{" "}
          {chains[index - 1]?.sum ?? 0}.
        </p>
      )}
      <Diagram page={panel.page} columns={columns} isMarked={isMarked} />
      {panel.trace && <Epilogue trace={panel.trace} />}
      <Warnings warnings={panel.plan.warnings} />
    </section>
  );
}

interface WorkbenchProps extends Pick<ViewProps<InstructionCase>, "change"> {
  evaluation: Evaluation;
}

function Workbench({ evaluation, change }: WorkbenchProps): JSX.Element {
  const { given: value, of: sum } = evaluation;
  const [selected, select] = useState<Place>();
  const keys = useMemo(() => gallery.map((each) => sumKey(sumOf(caseOf(each)))), []);
  const exhibit = gallery[keys.indexOf(sumKey(sum))];
  const companion = gallery.find(({ title }) => title === exhibit?.companion?.[1]);
  const linkTo = (other: Exhibit): string => toFragment("instruction", caseOf(other, value));
  const changeCustom = (changes: Partial<Custom>): void => {
    change({
      ...changes,
      show: value.show.includes("custom") ? value.show : value.show.with(-1, "custom"),
    });
  };

  const { panels } = evaluation;
  const drawn = panels.filter((panel) => "page" in panel);
  const answers = new Set(drawn.map(({ code }) => code)).size;
  const length = sum.a.length * sum.repeat;
  const stride = Math.min(length, ...drawn.map(({ plan }) => plan.unit.block));
  const { at } = sum;
  const columns = columnsFor(drawn.map(({ page }) => page));
  const isMarked = (k: number): boolean =>
    selected?.row !== "c" && k % sum.a.length === selected?.k && sum.a.length > 1;

  return (
    <>
      <nav class="gallery" aria-label="Gallery">
        {gallery
          .filter(({ name }) => name)
          .map((each) => (
            <a
              key={each.name}
              href={linkTo(each)}
              aria-current={
                each === exhibit || (each === companion && !exhibit?.name) ? "true" : undefined
              }
            >
              {each.name}
            </a>
          ))}
      </nav>
      <Heading
        title={
          exhibit?.answers === answers
            ? exhibit.title
            : `One dot product on ${counts[panels.length - 3] ?? ""} tensor cores`
        }
        fragment={() => toFragment("instruction", value)}
        programs={() => programsOf(sum, [...new Set(drawn.map(({ preset }) => preset))])}
      >
        {exhibit?.story ?? ownStory}{" "}
        {companion && <a href={linkTo(companion)}>{exhibit?.companion?.[0]} →</a>}
      </Heading>

      <div class="bench">
        <div class={panels.length > 3 ? "scores many" : "scores"}>
          <ExactCard evaluation={evaluation} />
          {panels.map((panel, index) => (
            <ScoreCard
              key={index}
              panel={panel}
              position={index + 1}
              onChoose={(name) => {
                change({ show: value.show.with(index, name) });
              }}
            />
          ))}
        </div>
        <div class="drawings">
          <p class="notice rounding" role="status">
            {sum.notes.join(" ")}
          </p>
          <Agreement evaluation={evaluation} change={change} />
          <div class="toolbar">
            <BitsKey />
            <Stepper
              label="Block"
              index={Math.floor(at / stride)}
              length={Math.ceil(length / stride)}
              onChange={(index) => {
                change({ at: index * stride });
              }}
            />
          </div>
          <div class="panels">
            {panels.map((panel, index) => (
              <Drawing key={index} position={index + 1} {...{ panel, at, columns, isMarked }} />
            ))}
          </div>
        </div>
        <div class="controls">
          <section class="card" aria-label="Formats">
            <Settings {...{ value, change }} />
            <Readout evaluation={evaluation} />
          </section>
          <section class="card" aria-label="Custom preset">
            <h2>
              Build your own tensor core{" "}
              <small>Change a setting, and it appears above as Custom.</small>
            </h2>
            <CustomPreset value={value} change={changeCustom} />
            {value.show.includes("custom") && <Readout evaluation={evaluation} />}
          </section>
        </div>
        <Editor {...{ value, sum, change, select }} selected={selected ?? { row: "a", k: 0 }}>
          <Readout evaluation={evaluation} />
        </Editor>
      </div>
      <ResultsTable evaluation={evaluation} />
    </>
  );
}

export function InstructionView({ value, change }: ViewProps<InstructionCase>): JSX.Element {
  const { value: evaluation, error } = useAsync(useCallback(() => evaluate(value), [value]));
  // An edit is drawn once, together with its results.
  const workbench = useMemo(
    () => evaluation && <Workbench {...{ change, evaluation }} />,
    [change, evaluation],
  );
  return workbench ?? <Problem>{error}</Problem>;
}
