// Where a copied program finds each tensor.
import { fileNames, type GemmCase } from "../link/cases";
import { type Drop, dropOf } from "./drops";
import { type Files, operandNames } from "./operands";
import { type FileState, readingIn } from "./use-files";

export type SourceName = keyof Files;

export interface Source {
  /** With ./ at its start, so that no name can pass for an option. */
  folder: string;
  file: string;
  tensor: string;
  /** All of a model's files, if there are several. */
  shards?: string[];
}

export type Sources = Partial<Record<SourceName, Source>>;

/** A link that is shared names the tensors that were read, and does not leave them to be chosen again. */
export function withTensorNames(value: GemmCase, slots: FileState["slots"]): GemmCase {
  const named = { ...value };
  for (const name of fileNames) named[`${name}Tensor`] ||= readingIn(slots[name])?.name ?? "";
  return named;
}

const stampOf = (drop?: Drop): string =>
  String(drop?.map(({ size, lastModified }) => [size, lastModified]));

export function sourcesOf(value: GemmCase, files: Files): Sources {
  const used: SourceName[] = [
    ...(value.data === "files" ? operandNames : []),
    ...(["bias", "c"] as const).filter((name) => value[`${name}File`]),
  ];
  const sources: Sources = {};
  for (const name of used) {
    const [file, drop] = [value[`${name}File`] || `${name}.npy`, dropOf(value, name)];
    const hasNamesake = used.some(
      (other) => value[`${other}File`] === file && stampOf(dropOf(value, other)) !== stampOf(drop),
    );
    sources[name] = {
      folder: hasNamesake ? `./${name}/` : "./",
      file,
      tensor: value[`${name}Tensor`],
      shards: drop && drop.length > 1 ? drop.map((each) => each.name) : undefined,
    };
  }
  // A file of saved operands brings these too.
  for (const name of ["bias", "c"] as const) {
    const owner = operandNames.findLast((each) => files[each]?.options?.[name]);
    const source = owner && sources[owner];
    if (source) sources[name] ??= { ...source, tensor: name };
  }
  return sources;
}

export function filesCaveat(sources: Sources): string {
  const folders = Object.values(sources).map(({ folder }) => folder);
  if (folders.length === 0) return "";
  const apart = [...new Set(folders.filter((folder) => folder !== "./"))].join(" and ");
  return `This has the files' names, and not their contents. ${apart && `Files of one name are expected in ${apart}. `}`;
}
