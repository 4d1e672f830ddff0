// The errors at the longest context, as programs.
import { type AttentionCase, attentionQueries } from "../link/cases";
import type { Programs } from "../parts/share";
import {
  cppFields,
  cppProgram,
  flags,
  jsNumber,
  jsObject,
  jsProgram,
  pyKeywords,
  pyNumber,
  pyProgram,
} from "../parts/spelling";
import { optionsOf, sides } from "./problem";

export function programsOf(value: AttentionCase): Programs {
  const { inputs: format, size, keys, seed, mean } = value;
  const both = sides.map((side) => optionsOf(value, side));
  const operands = [
    ["q", attentionQueries],
    ["k", keys],
    ["v", keys],
  ] as const;
  const problem = `--random 1,${attentionQueries},${keys},${size} --format ${format} --seed ${seed} --v-mean=${mean}`;
  return {
    command: both.map((options) => `mmaemu attention ${problem} ${flags(options)}\n`).join(""),
    cpp: cppProgram([
      `const Format format = Format::${format};`,
      ...operands.map(
        ([name, rows], stream) =>
          `const Matrix ${name} = random_matrix(${rows}, ${size}, format, ${seed}, ${stream});`,
      ),
      `std::vector<std::uint${format === "e4m3" ? 8 : 16}_t> shifted;`,
      `for (int i = 0; i < ${keys} * ${size}; ++i)`,
      `  shifted.push_back(encode(v.value(i / ${size}, i % ${size}) + ${mean.toExponential()}, format, Overflow::saturate));`,
      `const AttentionOperands operands{q, k, Matrix::row_major(shifted.data(), format, ${keys}, ${size})};`,
      `const AttentionProblem problem{1, ${attentionQueries}, ${keys}, ${size}, format};`,
      ...sides.flatMap((side) => [
        `AttentionOptions ${side};`,
        ...cppFields(side, optionsOf(value, side)),
        `std::printf("%.17g\\n", attention_errors(plan_attention(problem, ${side}).plan, operands).total);`,
      ]),
    ]),
    python: pyProgram([
      ...operands.map(
        ([name, rows], stream) =>
          `${name} = libmmaemu.random((${rows}, ${size}), "${format}", seed=${seed}, stream=${stream})`,
      ),
      `v = libmmaemu.encode(v.astype(np.float64) + ${pyNumber(mean)}, "${format}", round=True)`,
      ...both.map(
        (options) => `print(libmmaemu.attention_errors(q, k, v, ${pyKeywords(options)}).total)`,
      ),
    ]),
    javascript: jsProgram([
      ...operands.map(
        ([name, rows], stream) =>
          `const ${name} = mmaemu.random([${rows}, ${size}], ${jsObject({ format, seed, stream })});`,
      ),
      `const data = Float64Array.from(mmaemu.decode(v).data, (each) => each + ${jsNumber(mean)});`,
      `const shifted = mmaemu.encode({ data, shape: v.shape }, "${format}", { round: true });`,
      ...both.map(
        (options) =>
          `console.log((await mmaemu.attentionErrors(q, k, shifted, ${jsObject(options)})).total);`,
      ),
    ]),
  };
}
