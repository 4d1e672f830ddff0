// The comparison, as programs.
import type { GemmOptions } from "libmmaemu";
import { quote } from "shlex";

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
import { isText } from "./drops";
import { type Files, holdsBytes, type OperandName, operandNames } from "./operands";
import { gpuSides, isPlain, scaleKeys, type Side, sideOptions, textOptions } from "./options";
import { onSide, type Setup } from "./setup";
import type { Source, SourceName, Sources } from "./sources";

/** All that a program is written from. */
interface Subject extends Setup {
  files: Files;
  sources: Sources;
}

/**
 * The operands, and then each side's statements. A side that reads the operands otherwise than the
 * one before makes them again, and `scoped` then keeps its names apart.
 */
function statementsOf(
  value: Subject,
  operands: (own: Subject) => string[],
  product: (side: Side) => string[],
  scoped: (side: Side, statements: string[]) => string[] = (_, statements) => statements,
): string[] {
  const first = operands(onSide(value, "x"));
  return [
    ...first,
    ...gpuSides(value).flatMap((side) => {
      const own = operands(onSide(value, side));
      return own.join() === first.join() ? product(side) : scoped(side, [...own, ...product(side)]);
    }),
  ];
}

const indented = (statements: string[]): string[] => statements.map((line) => line && `  ${line}`);

const cppScope = (side: Side, statements: string[]): string[] => [
  "",
  `const Matrix ${side} = [] {`,
  ...indented([...statements, `return ${side};`]),
  "}();",
];

/** Whether a checkpoint's e4m3 is read as e4m3fnuz. */
const isConverted = (value: Subject, name: OperandName): boolean =>
  value.files[name]?.format === "e4m3" && value[`${name}Format`] === "e4m3fnuz";

/** The further files that the case has. */
const extrasOf = ({ sources }: Subject): ("bias" | "c")[] =>
  (["bias", "c"] as const).filter((name) => sources[name]);

const tensorIn = (source?: Source): string => (source?.tensor ? `:${source.tensor}` : "");

function locationOf({ sources }: Subject, name: SourceName): string {
  const source = sources[name];
  return source ? source.folder + source.file + tensorIn(source) : "";
}

/** Those that replace a file's own, which converting it has doubled. */
function givenScales(value: Subject): Pick<GemmOptions, "scaleA" | "scaleB"> {
  const own = (name: OperandName) => {
    const scale = value.options[scaleKeys[name]];
    return typeof scale === "number" && isConverted(value, name) ? 2 * scale : scale;
  };
  return { scaleA: own("a"), scaleB: own("b") };
}

/** Nothing for a file's own row-wise scales, since a named recipe fixes their order. */
function namedRecipe({ recipe, options, files }: Subject): GemmOptions["recipe"] {
  const isNamed = options.recipe ?? files.b?.options?.recipe ?? files.a?.options?.recipe;
  return recipe === "tensorwise" || (recipe === "rowwise" && !isNamed) ? undefined : recipe;
}

/** Whether it is a checkpoint's tensor, which brings its own scales. */
const isStored = (files: Files, name: OperandName): boolean => files[name]?.scale !== undefined;

/** MX has no use for one. */
const hasStaticScale = (files: Files, name: OperandName): boolean =>
  name === "a" && files.b?.inputScale !== undefined && files.b.blockScales?.format !== "ue8m0";

/** Those that are set, as pairs. */
function labelsOf(value: Subject, name: SourceName): [string, boolean][] {
  return (Object.entries(textOptions(value, name)) as [string, boolean | undefined][]).filter(
    (entry): entry is [string, boolean] => entry[1] !== undefined,
  );
}

const cppLoad = (value: Subject, name: SourceName): string => {
  const labels = labelsOf(value, name).map(([key, has]) => `.${key} = ${String(has)}`);
  const text = labels.length > 0 ? `, {${labels.join(", ")}}` : "";
  return `load_tensor(${cppString(locationOf(value, name))}${text}).tensor`;
};

const pyLoad = (value: Subject, name: SourceName, how = ""): string => {
  const labels = labelsOf(value, name).map(([key, has]) => `, ${key}=${has ? "True" : "False"}`);
  return `libmmaemu.load(${pyString(locationOf(value, name))}${how}${labels.join("")})`;
};

/** OperandOptions, with which to_operand() reads it as the page does. */
function cppHow(value: Subject, name: OperandName, conversion: string): string {
  const own = value[`${name}Format`];
  const format = own.endsWith("fnuz") ? own : value.options[`${name}Format`];
  const rounding =
    value.aFormat === "tf32"
      ? `, .tf32_rounding = Tf32Rounding::${value.tf32Rounding === "auto" ? "away" : value.tf32Rounding}`
      : "";
  return `{${format ? `.format = Format::${format}, ` : ""}.conversion = Conversion::${conversion}${rounding}}`;
}

function command(value: Subject): string {
  const { m, n, k, seed } = value;
  const isSeeded = value.data === "seed";
  const data = isSeeded
    ? `--random ${m},${n},${k} --seed ${seed}`
    : operandNames.map((name) => quote(locationOf(value, name))).join(" ");
  const extras = extrasOf(value).map((name) => ` --${name} ${quote(locationOf(value, name))}`);
  const labels = new Set(
    (Object.keys(value.sources) as SourceName[])
      .filter((name) => isText(value.sources[name]?.file ?? ""))
      .map((name) =>
        labelsOf(value, name)
          .map(([key, has]) => ` --${has ? "" : "no-"}${key}`)
          .join(""),
      ),
  );
  if (labels.size > 1) {
    return "# The command has one --header and one --index for all its files, and these files' labels differ.\n# Give each the same answers, or take the Python, C++ or JavaScript.\n";
  }
  const shared =
    flags({ ...value.options, ...(isSeeded && { transposeB: false }) }) +
    [...extras, ...labels].join("");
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

const cppExtras = (value: Subject, options: string): string[] =>
  extrasOf(value).flatMap((name) => {
    const tensor = `${options}_${name}`;
    const format =
      name === "c" ? "Format::fp32" : `format_of(${tensor}.type).value_or(Format::fp32)`;
    return [
      `const Tensor ${tensor} = ${cppLoad(value, name)};`,
      `${options}.extras.${name} = to_operand(${tensor}, {.format = ${format}, .conversion = Conversion::round, .signed_are_values = true}).codes;`,
    ];
  });

const cppDiff =
  'std::printf("%lld outputs differ\\n", static_cast<long long>(diff(x, y).mismatches()));';

/** For a recipe or compression, whose operands carry their scales. */
function cppQuantized(subject: Subject): string {
  const { files } = subject;
  const operand = (value: Subject, name: OperandName, stream: number): string[] => {
    const location =
      cppString(locationOf(value, name)) + (isConverted(value, name) ? ", Format::e4m3fnuz" : "");
    if (isStored(files, name)) return [`Quantized ${name} = load_quantized(${location});`];
    const format = `Format::${value[`${name}Format`]}`;
    const shape = `${name === "a" ? value.m : value.n}, ${value.k}`;
    const values =
      value.data === "files"
        ? `${cppLoad(value, name)}${name === "b" && !value.transposeB ? ".transposed()" : ""}`
        : `{ElementType::fp32, {${shape}}, false, random_matrix(${shape}, Format::fp32, ${value.seed}, ${stream}).data}`;
    const tiles = name === "b" && value.recipe.startsWith("blockwise");
    return [
      value.quantized[name]
        ? `Quantized ${name} = quantize(${values}, {${format}, parse_recipe("${value.recipe}"), ${String(tiles)}${hasStaticScale(files, name) ? ", b.input_scale" : ""}});`
        : `Quantized ${name}{to_operand(${values}, ${cppHow(value, name, "round")}).codes};`,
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
      ...sideOptions(subject, name),
      ...givenScales(onSide(subject, name)),
      recipe: namedRecipe(subject),
    }),
    ...cppExtras(subject, `${name}_options`),
    `const Matrix ${name} = scaled_mm(a.codes, b.codes.transposed(), ${name}_options).output;`,
  ];
  return cppProgram([
    ...statementsOf(
      subject,
      (own) => [...operand(own, "b", 1), ...operand(own, "a", 0), ...compressing[own.compress]],
      side,
      cppScope,
    ),
    "",
    subject.y === "exact" ? 'std::printf("x[0, 0] = %.9g\\n", x.value(0, 0));' : cppDiff,
  ]);
}

function cppOperands(value: Subject): string[] {
  const operand = (name: OperandName, stream: number): string[] => {
    const isSeededCodes = value.convert === "exact" && value.data === "seed";
    const how = isSeededCodes
      ? `{Format::${value[`${name}Format`]}, Conversion::round}`
      : cppHow(value, name, value.convert);
    if (value.data === "files") {
      return [`const Operand ${name} = to_operand(${cppLoad(value, name)}, ${how});`];
    }
    const shape = `${name === "a" ? value.m : value.n}, ${value.k}`;
    return [
      `const Matrix ${name}_values = random_matrix(${shape}, Format::fp32, ${value.seed}, ${stream});`,
      `const Operand ${name} = to_operand({ElementType::fp32, {${shape}}, false, ${name}_values.data}, ${how});`,
    ];
  };
  return [
    ...operandNames.flatMap(operand),
    `const Operand b_operand = b${value.transposeB ? ".transposed()" : ""};`,
  ];
}

function cpp(value: Subject): string {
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
  return cppProgram([...statementsOf(value, cppOperands, side, cppScope), "", ...ending]);
}

function javascript(value: Subject): string {
  const read = (name: SourceName): string => {
    const said = labelsOf(value, name);
    const labels = said.length > 0 ? `, ${JSON.stringify(Object.fromEntries(said))}` : "";
    const { folder = "", file = "", shards } = value.sources[name] ?? {};
    const bytesOf = (each: string): string => `await readFile(${JSON.stringify(folder + each)})`;
    const source = shards
      ? `{ ${shards.map((each) => `${JSON.stringify(each)}: ${bytesOf(each)}`).join(", ")} }`
      : bytesOf(file);
    const reader = name === "a" || name === "b" ? "readOperand" : "readTensor";
    const location = JSON.stringify(file + tensorIn(value.sources[name]));
    return `mmaemu.${reader}(${source}, ${location}${labels})`;
  };
  const isSeeded = value.data === "seed";
  const operand = (own: Subject, name: OperandName, stream: number): string => {
    if (isSeeded) {
      const format = value.convert === "exact" ? own[`${name}Format`] : "fp32";
      return `const ${name} = mmaemu.random([${name === "a" ? value.m : value.n}, ${value.k}], ${jsObject({ format, seed: value.seed, stream })});`;
    }
    return `const ${name} = ${read(name)};`;
  };
  const call = (options: GemmOptions): string => jsObject(options).replace("{", "{ ...data,");
  return jsProgram(
    [
      `const data = ${jsObject(value.options)};`,
      ...extrasOf(value).map((name) => `data.${name} = ${read(name)};`),
      ...statementsOf(
        value,
        (own) => operandNames.map((name, stream) => operand(own, name, stream)),
        (side) => [
          `const ${side} = await mmaemu.scaledMm(a, b, ${call(sideOptions(value, side))});`,
        ],
        (side, statements) => [
          `const ${side} = await (async () => {`,
          ...indented([...statements, `return ${side};`]),
          "})();",
        ],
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
function pythonOperand(value: Subject, name: OperandName, stream: number): string {
  const { files } = value;
  const format = `"${value[`${name}Format`]}"`;
  const location = pyString(locationOf(value, name));
  if (isStored(files, name))
    return `libmmaemu.load_quantized(${location}${isConverted(value, name) ? `, ${format}` : ""})`;
  const file = files[name];
  const isStated = !holdsBytes(file) || value.options[`${name}Format`] !== undefined;
  const quantizes = value.quantized[name];
  const turn = name === "b" && !value.transposeB && file?.shape.length !== 1 ? ".T" : "";
  // scaled_mm() itself makes tf32 of fp32.
  const isFp32 =
    value.aFormat === "tf32" &&
    (file ? !!file.format || file.data.BYTES_PER_ELEMENT > 4 : value.convert !== "exact");
  const how = quantizes || !isStated ? "" : `, ${isFp32 ? '"fp32"' : format}`;
  const round = value.convert === "round" ? ", round=True" : "";
  let values =
    value.data === "seed"
      ? `libmmaemu.random((${name === "a" ? value.m : value.n}, ${value.k})${how}, seed=${value.seed}, stream=${stream})`
      : `${pyLoad(value, name, how && how + round)}${turn}`;
  if (!quantizes && !isStated) values = `libmmaemu.encode(${values}, ${format}${round})`;
  if (!quantizes) return `libmmaemu.Quantized(${values}, np.float32(1))`;
  const tiles = name === "b" && value.recipe.startsWith("blockwise") ? ", tiles=True" : "";
  return `libmmaemu.quantize(${values}, ${format}, recipe="${value.recipe}"${tiles}${hasStaticScale(files, name) ? ", scale=b.input_scale" : ""})`;
}

function python(value: Subject): string {
  const operand = (own: Subject, name: OperandName, stream: number): string[] => {
    const scale = givenScales(own)[scaleKeys[name]];
    const made = `${name} = ${pythonOperand(own, name, stream)}`;
    if (typeof scale !== "number") return [made];
    const one = `np.float32(${pyNumber(scale)})`;
    const hasBlocks = value.recipe !== "tensorwise" && !value.recipe.startsWith("rowwise");
    return [
      made,
      `${name} = ${name}._replace(scale=${hasBlocks ? `${name}.scale._replace(scale=${one})` : one})`,
    ];
  };
  const bias = value.sources.bias ? `, ${pyLoad(value, "bias")}` : "";
  const { prune, lookupB, tf32Rounding } = value.options;
  const shared = {
    recipe: namedRecipe(value),
    ...{ prune, lookupB, tf32Rounding },
    ...(value.aFormat === "tf32" && { fmt: "tf32" }),
  };
  return pyProgram([
    ...(value.sources.c ? [`c = ${pyLoad(value, "c")}`] : []),
    ...statementsOf(
      value,
      (own) => [
        ...operand(own, "b", 1),
        ...operand(own, "a", 0),
        `operands = a.codes, b.T.codes, a.scale, b.T.scale${bias}`,
      ],
      (side) => [
        `${side} = libmmaemu.scaled_mm(*operands, ${value.sources.c ? "c=c, " : ""}${pyKeywords({ ...sideOptions(value, side), ...shared })})`,
      ],
    ),
    ...(value.y === "exact"
      ? ['print("x[0, 0] =", float(x[0, 0]))']
      : [
          'bits = f"u{x.itemsize}"',
          'print((x.view(bits) != y.view(bits)).sum(), "outputs differ")',
        ]),
  ]);
}

export function programsOf(setup: Setup, files: Files, sources: Sources): Programs {
  const value = { ...setup, files, sources };
  const hasOneScale = isPlain(value) && !operandNames.some((name) => isStored(files, name));
  return {
    command: command(value),
    cpp: hasOneScale ? cpp(value) : cppQuantized(value),
    javascript: javascript(value),
    python: python(value),
  };
}
