// A case as a URL's fragment: #v=1&view=gemm&m=128...
import { formatsOf, layoutOf, presetNames } from "../library";
import { messageOf, quoted } from "../parts/text";
import {
  type Cases,
  codecsOf,
  initialCase,
  type InstructionCase,
  mostProducts,
  settings,
  type View,
} from "./cases";

const version = "1";

export function toFragment<Name extends View>(view: Name, value: Cases[Name]): string {
  const values: Record<string, unknown> = value;
  const pairs = codecsOf(view).map(([key, codec]) => [key, codec.write(values[key])]);
  return `#${String(new URLSearchParams([["v", version], ["view", view], ...pairs]))}`;
}

export interface OpenedLink {
  /** None if the fragment has no case that can be read. */
  view?: View;
  cases: Partial<Cases>;
  /** One for each setting that was left at its initial value. */
  problems: string[];
}

/** Settles what no one setting can tell alone. */
function mendInstruction(value: InstructionCase, problems: string[]): void {
  const { aFormat, bFormat } = formatsOf(value.inputs);
  const fit = (key: string, codes: number[], format: typeof aFormat): number[] => {
    const limit = 256 ** layoutOf(format).bytes;
    if (codes.some((code) => code >= limit)) {
      problems.push(`${key} has codes that are too wide for ${format}, which are shown as 0.`);
    }
    return codes.map((code) => (code < limit ? code : 0));
  };
  const length = Math.max(value.a.length, value.b.length);
  if (value.a.length !== value.b.length) {
    problems.push(
      `a has ${value.a.length} values and b has ${value.b.length}, so zeros fill the shorter.`,
    );
  }
  value.a = fit(
    "a",
    Array.from({ length }, (_, k) => value.a[k] ?? 0),
    aFormat,
  );
  value.b = fit(
    "b",
    Array.from({ length }, (_, k) => value.b[k] ?? 0),
    bFormat,
  );
  value.c = fit("c", [value.c], value.accumulator)[0] ?? 0;
  if (length * value.repeat > mostProducts) {
    problems.push(`repeat makes more than ${mostProducts} products, so the rows are taken once.`);
    value.repeat = 1;
  }
  value.show = value.show.map((name) => {
    if (presetNames().includes(name)) return name;
    problems.push(`show names ${quoted(name)}, which is no preset.`);
    return "hopper";
  });
}

export function fromFragment(fragment: string): OpenedLink {
  const given = new URLSearchParams(fragment.slice(1));
  const refuse = (problem: string): OpenedLink => ({ cases: {}, problems: [problem] });
  if (given.size === 0) return { cases: {}, problems: [] };
  const stated = given.get("v");
  if (stated === null) return refuse("It does not say its version, as in #v=1&view=gemm.");
  if (stated !== version) {
    return refuse(`It has version ${quoted(stated)}, and this page reads version ${version}.`);
  }
  const view = Object.keys(settings).find((name) => name === given.get("view")) as View | undefined;
  if (!view) return refuse(`There is no view ${quoted(given.get("view") ?? "")}.`);

  if (view === "instruction" && given.size === 2) return { cases: {}, problems: [] };
  const problems: string[] = [];
  const value: Record<string, unknown> = initialCase(view);
  const codecs = new Map(codecsOf(view));
  for (const key of new Set(given.keys())) {
    const [text = "", ...repeats] = given.getAll(key);
    const codec = codecs.get(key);
    if (repeats.length > 0) problems.push(`${quoted(key)} is given twice, and the first holds.`);
    try {
      if (codec) value[key] = codec.parse(text);
      else if (key !== "v" && key !== "view") problems.push(`There is no setting ${quoted(key)}.`);
    } catch (error) {
      problems.push(`${key} is ${quoted(text)}. ${messageOf(error)}`);
    }
  }
  if (view === "instruction") mendInstruction(value as InstructionCase, problems);
  return { view, cases: { [view]: value }, problems: problems.slice(0, 10) };
}
