// The files that were dropped. A case names each by a token, so Back and Undo find the very same one.
import { type FileName, fileNames, type GemmCase } from "../link/cases";
import { isOperand } from "./operands";

/** One file, or a model's shards. */
export type Drop = File[];

const drops = new Map<string, Drop>();

const mostCopiedBytes = 64 * 2 ** 20;

/** A copy, unless it is large: a browser cannot read a file again once a script has rewritten it. */
export async function asDropped(file: File): Promise<File> {
  if (file.size > mostCopiedBytes) return file;
  try {
    return new File([await file.arrayBuffer()], file.name, { lastModified: file.lastModified });
  } catch (cause) {
    throw new Error(`${file.name} cannot be read. If it is a folder, drop the files in it.`, {
      cause,
    });
  }
}

/** Returns its token, which no link from another visit has. */
export function remember(drop: Drop): string {
  const token = [...crypto.getRandomValues(new Uint32Array(2))]
    .map((word) => word.toString(36))
    .join("");
  drops.set(token, drop);
  return token;
}

export const isText = (fileName: string): boolean => /\.(csv|tsv|txt)$/i.test(fileName);

const isIndex = ({ name }: File): boolean => /\.index\.json$/i.test(name);

/** The one that stands for them all in a link or a command. */
export const entryOf = (drop: Drop): string =>
  drop.find(isIndex)?.name ?? drop.map(({ name }) => name).sort()[0] ?? "";

/** Nothing if the case has no such file, or is from a link that could not hold it. */
export function dropOf(value: GemmCase, name: FileName): Drop | undefined {
  const drop = drops.get(value[`${name}Drop`]);
  return drop && entryOf(drop) === value[`${name}File`] ? drop : undefined;
}

export const isAwaited = (value: GemmCase, name: FileName, drop: Drop): boolean =>
  value[`${name}File`] === entryOf(drop) && !dropOf(value, name);

/** Where each of the files that were dropped on `zone` goes. Throws if that is not clear. */
export function placesOf(value: GemmCase, zone: FileName, files: File[]): [Drop, FileName[]][] {
  const areShards =
    files.some(isIndex) || files.every(({ name }) => /\d-of-\d+\.safetensors$/i.test(name));
  const awaiting = (drop: Drop): FileName[] =>
    fileNames.filter((name) => isAwaited(value, name, drop));
  if (areShards || files.length === 1) {
    // A link may have had one file in several places, or two files of one name.
    const same = awaiting(files).filter((name) => value[`${name}Drop`] === value[`${zone}Drop`]);
    return [[files, same.includes(zone) ? same : [zone]]];
  }
  const each = files.toSorted((x, y) => x.name.localeCompare(y.name, "en")).map((file) => [file]);
  if (each.every((drop) => awaiting(drop).length > 0))
    return each.map((drop) => [drop, awaiting(drop)]);
  if (!isOperand(zone)) throw new Error("Drop one file here.");
  if (each.length > 2)
    throw new Error("Drop one file, two for A and B, or one model's shards with their index.");
  const [first, second] = each.map(entryOf);
  const isReversed = first === value.bFile || second === value.aFile;
  return each.map((drop, index) => [drop, [(index === 0) === isReversed ? "b" : "a"]]);
}
