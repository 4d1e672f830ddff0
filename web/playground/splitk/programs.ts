// The lookup, as options and as programs.
import type { PlanOptions } from "libmmaemu";

import { formatsOf } from "../library";
import type { SplitCase } from "../link/cases";
import type { Programs } from "../parts/share";
import { cppFields, cppProgram, flags, jsObject, jsProgram, pyKeywords } from "../parts/spelling";

export function optionsOf({ profile, inputs, out, fast, splitk, strict }: SplitCase): PlanOptions {
  return {
    profile,
    ...formatsOf(inputs),
    outDtype: out,
    fast,
    splitk: splitk as PlanOptions["splitk"],
    strict,
  };
}

export function programsOf(value: SplitCase): Programs {
  const { m, n, k, to } = value;
  const options = optionsOf(value);
  const { aFormat = "", bFormat = "", ...fields } = options;
  return {
    command: `mmaemu explain ${m} ${n} ${k} ${flags(options)} --sweep-m 1:${to}\n`,
    cpp: cppProgram([
      "GemmOptions options;",
      ...cppFields("options", fields),
      `const Problem problem{${m}, ${n}, ${k}, Format::${aFormat}, Format::${bFormat}};`,
      "const auto decision = explain(problem, with_environment(options)).decision;",
      'std::printf("%s\\n", decision ? to_string(decision->split).c_str() : "unknown");',
    ]),
    python: [
      "import libmmaemu\n",
      `formats = dict(a_dtype="${aFormat}", b_dtype="${bFormat}")`,
      `split = libmmaemu.resolve_splitk(${m}, ${n}, ${k}, **formats, ${pyKeywords(fields)}${value.fast ? "" : ", use_fast_accum=False"})`,
      "print(split.S, split.scheme, split.source)\n",
    ].join("\n"),
    javascript: jsProgram([
      `const { split } = await mmaemu.explain(${m}, ${n}, ${k}, ${jsObject(options)});`,
      "console.log(split?.S, split?.scheme, split?.source);",
    ]),
  };
}
