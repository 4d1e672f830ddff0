// One of the two things that are compared.
import type { Profile } from "libmmaemu";
import type { JSX } from "preact";

import { mmaemu, presetNames, vendorOf, vendors } from "../library";
import {
  type GemmCase,
  settings,
  splitHelp,
  splitSuggestions,
  type ViewProps,
} from "../link/cases";
import { binder, CheckField, groupedOptions, options, Problem, TextField } from "../parts/fields";
import { PlanSummary } from "../parts/plan";
import { autoTitle, profileTitle } from "../parts/text";
import type { SideReport } from "./job";
import { type Side, targetTitle } from "./options";

interface SideProps extends ViewProps<GemmCase> {
  side: Side;
  profiles: Profile[];
  /** What "auto" came to. */
  chosen?: string;
  report?: SideReport;
  problem?: string;
  /** A choice that would run. */
  wayOut?: string;
}

export function SideMark({ side }: { side: Side }): JSX.Element {
  return <span class={`mark ${side}`}>{side.toUpperCase()}</span>;
}

export function SideForm(props: SideProps): JSX.Element {
  const { side, value, change, profiles, report, problem, wayOut } = props;
  const chosen = value[side] === "auto" ? props.chosen : value[side];
  const bind = binder(value, change);
  const letter = side.toUpperCase();
  const groups: [string, string[]][] = [
    ["Profiles: a GPU with its cuBLASLt", profiles.map(({ name }) => `profile.${name}`)],
    ...vendors.flatMap((vendor): [string, string[]][] => [
      [
        `${vendor}'s presets: a unit alone`,
        presetNames()
          .filter((name) => vendorOf(name) === vendor)
          .map((name) => `preset.${name}`),
      ],
      [
        `${vendor}'s GPUs`,
        mmaemu.gpus
          .filter(({ preset }) => vendorOf(preset) === vendor)
          .map(({ name }) => `gpu.${name}`),
      ],
    ]),
  ];
  const titleOf = (choice: string): string => {
    const profile = profiles.find(({ name }) => `profile.${name}` === choice);
    return profile ? profileTitle(profile) : targetTitle(choice);
  };
  const isListed = ["auto", "exact", ...groups.flatMap(([, choices]) => choices)].includes(
    value[side],
  );
  return (
    <section class="card side" aria-label={`Side ${letter}`}>
      <div class="title">
        <SideMark side={side} />
        <select
          aria-label={`What ${letter} runs on`}
          value={value[side]}
          onChange={({ currentTarget }) => {
            change({ [side]: currentTarget.value });
          }}
        >
          <option value="auto">
            {autoTitle(value[side] === "auto" && chosen && titleOf(chosen))}
          </option>
          {options(
            [...(isListed ? [] : [value[side]]), ...(side === "y" ? ["exact"] : [])],
            targetTitle,
          )}
          {groupedOptions(groups, titleOf)}
        </select>
      </div>
      {chosen === "exact" ? (
        <p class="hint">
          The product of the same codes and scales, with no rounding on the way. An output of X
          differs if it is not the {value.out} value nearest to that.
        </p>
      ) : (
        <div class="fields">
          <TextField
            {...bind(`${side}Split`, "Split-K")}
            help={splitHelp}
            codec={settings.gemm.xSplit}
            suggestions={splitSuggestions}
          />
          {!value[`${side}Fast`] && (
            <TextField
              {...bind(`${side}Restart`, "Restart every")}
              help="How many products one chain takes; 0 for the preset's own number"
              codec={settings.gemm.xRestart}
            />
          )}
          <CheckField {...bind(`${side}Fast`, "Fast accumulation")} />
        </div>
      )}
      <Problem>{problem}</Problem>
      {wayOut && (
        <button
          class="primary"
          onClick={() => {
            change({ [side]: wayOut });
          }}
        >
          Use the {wayOut === "exact" ? "exact product" : wayOut.replace(".", " ")}
        </button>
      )}
      {report && <PlanSummary plan={report.plan} />}
    </section>
  );
}
