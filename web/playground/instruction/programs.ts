// The compared presets' sums, as programs.
import type { Format } from "libmmaemu";

import { formatsOf, hex, layoutOf, valueOf, valuesOf } from "../library";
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
import { decimal } from "../parts/text";
import { optionsOf } from "./evaluate";
import type { Sum } from "./sum";

function command(value: Sum, presets: string[]): string {
  const formats = formatsOf(value.inputs);
  const file = (row: "a" | "b"): string => {
    const values = valuesOf(value[row], formats[`${row}Format`]).map(decimal).join(" ");
    const line =
      value.repeat === 1
        ? `echo ${values}`
        : `for i in $(seq ${value.repeat}); do printf '%s ' ${values}; done`;
    return `${line} >"$d/${row}.txt"`;
  };
  const isChain = value.sum === "chain";
  const call = isChain
    ? 'dot "$d/a.txt" "$d/b.txt" "$d/c.txt"'
    : 'gemm "$d/a.txt" "$d/b.txt" --transpose-b';
  return [
    "d=$(mktemp -d)",
    file("a"),
    file("b"),
    ...(isChain ? [`echo ${decimal(valueOf(value.c, value.accumulator))} >"$d/c.txt"`] : []),
    ...presets.map((name) => `mmaemu ${call} ${flags({ ...formats, ...optionsOf(value, name) })}`),
    "",
  ].join("\n");
}

function cpp(value: Sum, presets: string[]): string {
  const { aFormat, bFormat } = formatsOf(value.inputs);
  const row = (name: string, codes: number[], format: Format, repeat = 1): string[] => {
    const type = `std::vector<std::uint${8 * layoutOf(format).bytes}_t>`;
    const list = `{${codes.map((code) => hex(code, format)).join(", ")}}`;
    const filling =
      repeat === 1
        ? [`const ${type} ${name}_codes${list};`]
        : [
            `${type} ${name}_codes;`,
            `for (int i = 0; i < ${repeat}; ++i) ${name}_codes.insert(${name}_codes.end(), ${list});`,
          ];
    return [
      ...filling,
      `const auto ${name} = Matrix::row_major(${name}_codes.data(), Format::${format}, 1, ${codes.length * repeat});`,
    ];
  };
  const isChain = value.sum === "chain";
  const call = isChain ? "dot(a, b, c, options).d" : "scaled_mm(a, b.transposed(), options).output";
  return cppProgram([
    ...row("a", value.a, aFormat, value.repeat),
    ...row("b", value.b, bFormat, value.repeat),
    ...(isChain ? row("c", [value.c], value.accumulator) : []),
    `${isChain ? "DotOptions" : "GemmOptions"} options;`,
    ...presets.flatMap((name) => [
      "",
      ...cppFields("options", optionsOf(value, name)),
      `std::printf("${name} %.17g\\n", ${call}.value(0, 0));`,
    ]),
  ]);
}

function javascript(value: Sum, presets: string[]): string {
  const formats = formatsOf(value.inputs);
  const row = (name: "a" | "b"): string => {
    const format = formats[`${name}Format`];
    const list = `[${valuesOf(value[name], format).map(jsNumber).join(", ")}]`;
    const values = value.repeat === 1 ? list : `Array(${value.repeat}).fill(${list}).flat()`;
    return `const ${name} = mmaemu.encode(${values}, "${format}");`;
  };
  const isChain = value.sum === "chain";
  const call = (name: string): string => {
    const options = jsObject(optionsOf(value, name));
    return isChain ? `dot(a, b, ${options.replace("{", "{ c,")})` : `scaledMm(a, b, ${options})`;
  };
  return jsProgram([
    row("a"),
    row("b"),
    ...(isChain ? [`const c = [${jsNumber(valueOf(value.c, value.accumulator))}];`] : []),
    ...presets.map(
      (name) => `console.log("${name}", mmaemu.decode(await mmaemu.${call(name)}).data[0]);`,
    ),
  ]);
}

function python(value: Sum, presets: string[]): string {
  const formats = formatsOf(value.inputs);
  const row = (name: "a" | "b"): string => {
    const format = formats[`${name}Format`];
    const list = `[${valuesOf(value[name], format).map(pyNumber).join(", ")}]`;
    return `${name} = libmmaemu.encode(np.array([${list}${value.repeat === 1 ? "" : ` * ${value.repeat}`}]), "${format}")`;
  };
  const isChain = value.sum === "chain";
  const fmt = value.inputs === "tf32" ? "tf32" : undefined;
  const call = (name: string): string => {
    const { preset, fast, outDtype } = optionsOf(value, name);
    const keywords = pyKeywords({ preset, fast, outDtype, fmt });
    return isChain ? `model.dot(a, b, c, ${keywords})` : `scaled_mm(a, b.T, *scales, ${keywords})`;
  };
  return pyProgram([
    row("a"),
    row("b"),
    isChain
      ? `c = np.array([${pyNumber(valueOf(value.c, value.accumulator))}], "float${value.accumulator.slice(2)}")`
      : `scales = np.float32(${pyNumber(value.scale)}), np.float32(1)`,
    ...presets.map((name) => `print("${name}", libmmaemu.${call(name)}.item())`),
  ]);
}

export function programsOf(value: Sum, presets: string[]): Programs {
  return {
    command: command(value, presets),
    cpp: cpp(value, presets),
    javascript: javascript(value, presets),
    python: python(value, presets),
  };
}
