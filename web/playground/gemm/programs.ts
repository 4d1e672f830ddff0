// The comparison, as programs.
import type { GemmOptions } from "libmmaemu";
import { quote } from "shlex";

import { formatsOf } from "../library";
import type { GemmCase } from "../link/cases";
import type { Programs } from "../parts/share";
import { cppFields, cppProgram, cppString, flags, jsObject, jsProgram } from "../parts/spelling";
import {
  givenScales,
  isTransposed,
  type OperandName,
  operandOptions,
  type Side,
  sideOptions,
  gpuSides,
} from "./options";

const operands = ["a", "b"] as const;

/** With ./ before it, no name can pass for an option. */
const pathOf = (value: GemmCase, name: OperandName): string =>
  `./${value[`${name}File`] || `${name}.npy`}`;

function locationOf(value: GemmCase, name: OperandName): string {
  const tensor = value[`${name}Tensor`];
  return pathOf(value, name) + (tensor && `:${tensor}`);
}

function command(value: GemmCase): string {
  const { m, n, k, seed } = value;
  const isSeeded = value.data === "seed";
  const data = isSeeded
    ? `--random ${m},${n},${k} --seed ${seed}`
    : operands.map((name) => quote(locationOf(value, name))).join(" ");
  const shared = flags({ ...operandOptions(value), ...(isSeeded && { transposeB: false }) });
  return [
    "d=$(mktemp -d)",
    ...gpuSides(value).map(
      (side) =>
        `mmaemu gemm ${data} ${shared} \\\n  ${flags(sideOptions(value, side))} -o "$d/${side}.safetensors"`,
    ),
    ...(value.y === "exact" ? [] : ['mmaemu diff "$d/x.safetensors" "$d/y.safetensors"']),
    "",
  ].join("\n");
}

function cpp(value: GemmCase): string {
  const operand = (name: OperandName, stream: number): string[] => {
    const format = `Format::${formatsOf(value.inputs)[`${name}Format`]}`;
    const how = `{${format}, Conversion::${value.convert === "exact" && value.data === "seed" ? "round" : value.convert}}`;
    if (value.data === "files") {
      return [
        `const Operand ${name} = to_operand(load_tensor(${cppString(locationOf(value, name))}).tensor, ${how});`,
      ];
    }
    const shape = `${name === "a" ? value.m : value.n}, ${value.k}`;
    return [
      `const Matrix ${name}_values = random_matrix(${shape}, Format::fp32, ${value.seed}, ${stream});`,
      `const Operand ${name} = to_operand({ElementType::fp32, {${shape}}, false, ${name}_values.data}, ${how});`,
    ];
  };
  const side = (name: Side): string[] => [
    "",
    `GemmOptions ${name}_options{.scale_a = a.scale.value_or(1), .scale_b = b.scale.value_or(1)};`,
    ...cppFields(`${name}_options`, { ...sideOptions(value, name), ...givenScales(value) }),
    `const Matrix ${name} = scaled_mm(a.codes, b_operand.codes, ${name}_options).output;`,
  ];
  const ending =
    value.y === "exact"
      ? ['std::printf("error %g\\n", error_report(a, b_operand, x_options, x).total);']
      : ['std::printf("%lld outputs differ\\n", static_cast<long long>(diff(x, y).mismatches()));'];
  return cppProgram([
    ...operands.flatMap(operand),
    `const Operand b_operand = b${isTransposed(value) ? ".transposed()" : ""};`,
    ...gpuSides(value).flatMap(side),
    "",
    ...ending,
  ]);
}

function javascript(value: GemmCase): string {
  const isSeeded = value.data === "seed";
  const operand = (name: OperandName, stream: number): string => {
    if (isSeeded) {
      const format = value.convert === "exact" ? formatsOf(value.inputs)[`${name}Format`] : "fp32";
      return `const ${name} = mmaemu.random([${name === "a" ? value.m : value.n}, ${value.k}], ${jsObject({ format, seed: value.seed, stream })});`;
    }
    return `const ${name} = mmaemu.readTensor(await readFile(${JSON.stringify(pathOf(value, name))}), ${JSON.stringify(locationOf(value, name))});`;
  };
  const call = (options: GemmOptions): string => jsObject(options).replace("{", "{ ...data,");
  return jsProgram(
    [
      ...operands.map(operand),
      `const data = ${jsObject(operandOptions(value))};`,
      ...gpuSides(value).map(
        (side) => `const ${side} = await mmaemu.scaledMm(a, b, ${call(sideOptions(value, side))});`,
      ),
      value.y === "exact"
        ? `console.log("error", (await mmaemu.errorReport(a, b, x, ${call(sideOptions(value, "x"))})).total);`
        : 'console.log(mmaemu.diff(x, y).mismatches, "outputs differ");',
    ],
    isSeeded ? [] : ['import { readFile } from "node:fs/promises";'],
  );
}

export function programsOf(value: GemmCase): Programs {
  return { command: command(value), cpp: cpp(value), javascript: javascript(value) };
}
