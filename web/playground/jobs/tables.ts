// The split-K tables that the page has: the shipped ones once they have loaded, and the user's own.
import { load, type Profile, type TableInfo } from "libmmaemu";
import { useCallback, useEffect, useState } from "preact/hooks";

import { adopt, mmaemu } from "../library";
import { useAsync } from "../parts/use-async";

export interface OwnTable extends TableInfo {
  file: Uint8Array;
}

/** Far above any real table, and quick to refuse. */
const mostBytes = 64 * 2 ** 20;
const listeners = new Set<(own: OwnTable[]) => void>();

/** Another list whenever what depends on the tables should be done again. */
export let ownTables: OwnTable[] = [];

function publish(own: OwnTable[]): void {
  ownTables = own;
  for (const listener of listeners) listener(own);
}

/** For a download that failed. */
export function retryTables(): void {
  publish([...ownTables]);
}

/** It replaces any with its id, or with one of its profiles' names. Those are returned. */
export async function addOwnTable(given: File): Promise<OwnTable[]> {
  if (given.size > mostBytes) throw new Error("This page takes tables of up to 64 MiB.");
  const [file, instance] = [new Uint8Array(await given.arrayBuffer()), await load()];
  const added = { ...(await instance.addTable(file)), file };
  const names = added.profiles.map(({ name }) => name);
  const replaced = ownTables.filter(
    ({ id, profiles }) => id === added.id || profiles.some(({ name }) => names.includes(name)),
  );
  const kept = ownTables.filter((table) => !replaced.includes(table));
  for (const table of kept) await instance.addTable(table.file);
  adopt(instance);
  publish([...kept, added]);
  return replaced;
}

export interface Tables {
  own: OwnTable[];
  /** Only those of the user's tables, until the shipped ones have loaded. */
  profiles: Profile[];
  isLoading: boolean;
  error?: string;
}

export function useTables(): Tables {
  const [own, setOwn] = useState(ownTables);
  useEffect(() => {
    listeners.add(setOwn);
    return () => {
      listeners.delete(setOwn);
    };
  }, []);
  const { value, error, pending } = useAsync(
    useCallback(async () => ({ own, profiles: await mmaemu.profiles() }), [own]),
  );
  return {
    own,
    profiles: value?.profiles ?? own.flatMap(({ profiles }) => profiles),
    isLoading: pending,
    error: pending ? undefined : error,
  };
}

/** For a case that names these profiles, if one is the user's own or is derived from one. */
export function ownTableCaveat(named: string[]): string {
  const own = ownTables.flatMap(({ profiles }) => profiles);
  if (!own.some(({ name }) => named.some((each) => each === name || each.startsWith(`${name}-ws`))))
    return "";
  return "This needs your table too: drop it on the page, put its folder on MMAEMU_TABLE_PATH, or give its bytes to addTable().";
}
