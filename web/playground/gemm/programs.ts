// The comparison, as programs.
import type { GemmOptions } from "libmmaemu";
import { quote } from "shlex";

import { formatsOf } from "../library";
import type { GemmCase } from "../link/cases";
import type { Programs } from "../parts/share";
import {
  cppFields,
  cppProgram,
  cppString,
  flags,
  jsObject,
  jsProgram,
  pyKeywords,
  pyNumber,
  pyProgram,
  pyString,
} from "../parts/spelling";
import type { Files } from "./operands";
import {
  type FileName,
  givenScales,
  isPlain,
  isTransposed,
  type OperandName,
  operandOptions,
  recipeOptions,
  type Side,
  sideOptions,
  gpuSides,
} from "./options";

const operands = ["a", "b"] as const;

/** The further files that the case has. */
const extrasOf = (value: GemmCase): ("bias" | "c")[] =>
  (["bias", "c"] as const).filter((name) => value[`${name}File`]);

/** With ./ before it, no name can pass for an option. */
const pathOf = (value: GemmCase, name: FileName): string =>
  `./${value[`${name}File`] || `${name}.npy`}`;

function locationOf(value: GemmCase, name: FileName): string {
  const tensor = value[`${name}Tensor`];
  return pathOf(value, name) + (tensor && `:${tensor}`);
}

/** Whether it is a checkpoint's tensor, which brings its own scales. */
const isStored = (files: Files, name: OperandName): boolean =>
  !!files[name] && !("notes" in files[name]);

function command(value: GemmCase): string {
  const { m, n, k, seed } = value;
  const isSeeded = value.data === "seed";
  const data = isSeeded
    ? `--random ${m},${n},${k} --seed ${seed}`
    : operands.map((name) => quote(locationOf(value, name))).join(" ");
  const extras = extrasOf(value).map((name) => ` --${name} ${quote(locationOf(value, name))}`);
  const shared =
    flags({ ...operandOptions(value), ...(isSeeded && { transposeB: false }) }) + extras.join("");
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

const cppExtras = (value: GemmCase, options: string): string[] =>
  extrasOf(value).flatMap((name) => {
    const tensor = `${options}_${name}`;
    const format =
      name === "c" ? "Format::fp32" : `format_of(${tensor}.type).value_or(Format::fp32)`;
    return [
      `const Tensor ${tensor} = load_tensor(${cppString(locationOf(value, name))}).tensor;`,
      `${options}.extras.${name} = to_operand(${tensor}, {${format}, Conversion::round}).codes;`,
    ];
  });

const cppDiff =
  'std::printf("%lld outputs differ\\n", static_cast<long long>(diff(x, y).mismatches()));';

/** For a recipe or compression, whose operands carry their scales. */
function cppQuantized(value: GemmCase, files: Files): string {
  const operand = (name: OperandName, stream: number): string[] => {
    const location = cppString(locationOf(value, name));
    if (isStored(files, name)) return [`Quantized ${name} = load_quantized(${location});`];
    const format = `Format::${formatsOf(value.inputs)[`${name}Format`]}`;
    const shape = `${name === "a" ? value.m : value.n}, ${value.k}`;
    const values =
      value.data === "files"
        ? `load_tensor(${location}).tensor${name === "b" && !value.transposeB ? ".transposed()" : ""}`
        : `{ElementType::fp32, {${shape}}, false, random_matrix(${shape}, Format::fp32, ${value.seed}, ${stream}).data}`;
    const tiles = name === "b" && value.recipe.startsWith("blockwise");
    return [
      value.convert === "quantize"
        ? `Quantized ${name} = quantize(${values}, {${format}, parse_recipe("${value.recipe}"), ${String(tiles)}});`
        : `Quantized ${name}{to_operand(${values}, {${format}, Conversion::round}).codes};`,
    ];
  };
  const compressing = {
    none: [],
    sparse: ["if (!a.positions) a = pruned(a);"],
    lookup: ["if (!b.tables) b = packed_for_lookup(b);"],
  };
  const side = (name: Side): string[] => [
    "",
    `GemmOptions ${name}_options = with_scales({}, a, b);`,
    ...cppFields(`${name}_options`, {
      ...sideOptions(value, name),
      ...givenScales(value),
      recipe: value.recipe,
    }),
    ...cppExtras(value, `${name}_options`),
    `const Matrix ${name} = scaled_mm(a.codes, b.codes.transposed(), ${name}_options).output;`,
  ];
  return cppProgram([
    ...operands.flatMap(operand),
    ...compressing[value.compress],
    ...gpuSides(value).flatMap(side),
    "",
    value.y === "exact" ? 'std::printf("x[0, 0] = %.9g\\n", x.value(0, 0));' : cppDiff,
  ]);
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
    ...cppExtras(value, `${name}_options`),
    `const Matrix ${name} = scaled_mm(a.codes, b_operand.codes, ${name}_options).output;`,
  ];
  const ending =
    value.y === "exact"
      ? ['std::printf("error %g\\n", error_report(a, b_operand, x_options, x).total);']
      : [cppDiff];
  return cppProgram([
    ...operands.flatMap(operand),
    `const Operand b_operand = b${isTransposed(value) ? ".transposed()" : ""};`,
    ...gpuSides(value).flatMap(side),
    "",
    ...ending,
  ]);
}

function javascript(value: GemmCase, files: Files): string {
  const bytes = (name: FileName): string =>
    `await readFile(${JSON.stringify(pathOf(value, name))})`;
  const read = (name: FileName): string =>
    `mmaemu.readTensor(${bytes(name)}, ${JSON.stringify(locationOf(value, name))})`;
  const isSeeded = value.data === "seed";
  const operand = (name: OperandName, stream: number): string => {
    if (isSeeded) {
      const format = value.convert === "exact" ? formatsOf(value.inputs)[`${name}Format`] : "fp32";
      return `const ${name} = mmaemu.random([${name === "a" ? value.m : value.n}, ${value.k}], ${jsObject({ format, seed: value.seed, stream })});`;
    }
    if (!isStored(files, name)) return `const ${name} = ${read(name)};`;
    return `const ${name} = mmaemu.readQuantized(${bytes(name)}, ${JSON.stringify(value[`${name}Tensor`])});`;
  };
  const call = (options: GemmOptions): string => jsObject(options).replace("{", "{ ...data,");
  return jsProgram(
    [
      ...operands.map(operand),
      `const data = ${jsObject(operandOptions(value))};`,
      ...extrasOf(value).map((name) => `data.${name} = ${read(name)};`),
      ...gpuSides(value).map(
        (side) => `const ${side} = await mmaemu.scaledMm(a, b, ${call(sideOptions(value, side))});`,
      ),
      value.y === "exact"
        ? `console.log("error", (await mmaemu.errorReport(a, b, x, ${call(sideOptions(value, "x"))})).total);`
        : 'console.log(mmaemu.diff(x, y).mismatches, "outputs differ");',
    ],
    isSeeded && extrasOf(value).length === 0
      ? []
      : ['import { readFile } from "node:fs/promises";'],
  );
}

/** A Quantized whose rows run along K. */
function pythonOperand(value: GemmCase, files: Files, name: OperandName, stream: number): string {
  const format = `"${formatsOf(value.inputs)[`${name}Format`]}"`;
  const location = pyString(locationOf(value, name));
  if (isStored(files, name)) return `libmmaemu.load_quantized(${location})`;
  const file = files[name];
  const holdsCodes = !!file && file.data.BYTES_PER_ELEMENT <= (file.format ? 1 : 2);
  const quantizes = value.convert === "quantize" && !holdsCodes;
  const turn = name === "b" && !isTransposed(value) && file?.shape.length !== 1 ? ".T" : "";
  const how = quantizes ? "" : `, ${format}`;
  const values =
    value.data === "seed"
      ? `libmmaemu.random((${name === "a" ? value.m : value.n}, ${value.k})${how}, seed=${value.seed}, stream=${stream})`
      : `libmmaemu.load(${location}${how}${value.convert === "round" ? ", round=True" : ""})${turn}`;
  if (!quantizes) return `libmmaemu.Quantized(${values}, np.float32(1))`;
  const tiles = name === "b" && value.recipe.startsWith("blockwise") ? ", tiles=True" : "";
  return `libmmaemu.quantize(${values}, ${format}, recipe="${value.recipe}"${tiles})`;
}

function python(value: GemmCase, files: Files): string {
  const scales = givenScales(value);
  const operand = (name: OperandName, stream: number): string[] => {
    const scale = scales[name === "a" ? "scaleA" : "scaleB"];
    const made = `${name} = ${pythonOperand(value, files, name, stream)}`;
    if (typeof scale !== "number") return [made];
    const one = `np.float32(${pyNumber(scale)})`;
    const hasBlocks = value.recipe !== "tensorwise" && !value.recipe.startsWith("rowwise");
    return [
      made,
      `${name} = ${name}._replace(scale=${hasBlocks ? `${name}.scale._replace(scale=${one})` : one})`,
    ];
  };
  const biasType = files.bias && !files.bias.format ? ', "fp32", round=True' : "";
  const bias =
    value.biasFile && `, libmmaemu.load(${pyString(locationOf(value, "bias"))}${biasType})`;
  const shared = { ...recipeOptions(value), ...(value.inputs === "tf32" && { fmt: "tf32" }) };
  return pyProgram([
    ...operands.flatMap(operand),
    `operands = a.codes, b.T.codes, a.scale, b.T.scale${bias}`,
    ...(value.cFile
      ? [`c = libmmaemu.load(${pyString(locationOf(value, "c"))}, "fp32", round=True)`]
      : []),
    ...gpuSides(value).map(
      (side) =>
        `${side} = libmmaemu.scaled_mm(*operands, ${value.cFile && "c=c, "}${pyKeywords({ ...sideOptions(value, side), ...shared })})`,
    ),
    ...(value.y === "exact"
      ? ['print("x[0, 0] =", float(x[0, 0]))']
      : [
          'bits = f"u{x.itemsize}"',
          'print((x.view(bits) != y.view(bits)).sum(), "outputs differ")',
        ]),
  ]);
}

export function programsOf(value: GemmCase, files: Files = {}): Programs {
  return {
    command: command(value),
    cpp: isPlain(value) ? cpp(value) : cppQuantized(value, files),
    javascript: javascript(value, files),
    python: python(value, files),
  };
}
