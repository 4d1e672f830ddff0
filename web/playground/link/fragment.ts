// A case as a URL's fragment: #v=1&view=gemm&m=128...
import { formatsOf, layoutOf, presetNames } from "../library";
import { messageOf, quoted } from "../parts/text";
import {
  type Cases,
  codecsOf,
  fileNames,
  initialCase,
  type InstructionCase,
  type View,
  views,
} from "./cases";
import type { Given } from "./codecs";

const version = "1";

/** A case never changes, and its rows may be long. */
const written = new WeakMap<object, string>();

export function toFragment<Name extends View>(view: Name, value: Cases[Name]): string {
  let fragment = written.get(value);
  if (fragment === undefined) {
    const values: Record<string, unknown> = value;
    const pairs = codecsOf(view).map(([key, codec]) => [key, codec.write(values[key])]);
    fragment = `#${String(new URLSearchParams([["v", version], ["view", view], ...pairs]))}`;
    written.set(value, fragment);
  }
  return fragment;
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
  const fit = (key: string, row: Given[], format: typeof aFormat): Given[] => {
    const isWide = (item: Given): boolean =>
      typeof item !== "number" && item.code >= 256 ** layoutOf(format).bytes;
    if (row.some(isWide)) {
      problems.push(`${key} has codes that are too wide for ${format}, which are shown as 0.`);
    }
    return row.map((item) => (isWide(item) ? 0 : item));
  };
  value.a = fit("a", value.a, aFormat);
  value.b = fit("b", value.b, bFormat);
  value.c = fit("c", [value.c], value.accumulator)[0] ?? 0;
  value.show = value.show.map((name) => {
    if (presetNames().includes(name)) return name;
    problems.push(`show names ${quoted(name)}, which is no preset.`);
    return "hopper";
  });
}

/** States what version 1 means by its retired keys, and by a missing one where "auto" could differ. */
function completeGemm(given: URLSearchParams): void {
  const assume = (key: string, text: string): void => {
    if (!given.has(key)) given.set(key, text);
  };
  if (given.get("aFile") || given.get("bFile")) assume("inputs", "e4m3");
  const inputs = given.get("inputs") ?? "auto";
  if (inputs !== "auto") assume("convert", "quantize");
  if (inputs === "tf32") assume("tf32Rounding", "even");
  // It said that the row-wise recipe was the files' own.
  if (given.get("torchOrder") === "1" && given.get("recipe") === "rowwise") given.delete("recipe");
  // These two held for every text file.
  const labels = ["header", "index"].map((key) => given.get(key) ?? "unsaid").join(".");
  for (const name of fileNames) assume(`${name}Labels`, labels);
  for (const key of ["torchOrder", "header", "index"]) given.delete(key);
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
  const view = views.find((name) => name === given.get("view"));
  if (!view) return refuse(`There is no view ${quoted(given.get("view") ?? "")}.`);

  if (view === "instruction" && given.size === 2) return { cases: {}, problems: [] };
  if (view === "gemm") completeGemm(given);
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
