// The user's split-K tables, which every instance of the library on this page gets.
import type { Profile, TableInfo } from "libmmaemu";
import { useCallback, useEffect, useState } from "preact/hooks";

import { mmaemu } from "../library";
import { useAsync } from "../parts/use-async";

/** Far above any real table, and quick to refuse. */
const mostBytes = 64 * 2 ** 20;
const ownProfiles = new Set<string>();
const listeners = new Set<() => void>();

export let ownTables: Uint8Array[] = [];

export async function addOwnTable(file: File): Promise<TableInfo> {
  if (file.size > mostBytes) throw new Error("This page takes tables of up to 64 MiB.");
  const bytes = new Uint8Array(await file.arrayBuffer());
  const table = await mmaemu.addTable(bytes);
  ownTables = [...ownTables, bytes];
  for (const { name } of table.profiles) ownProfiles.add(name);
  for (const listener of listeners) listener();
  return table;
}

/** Another list whenever a table is added; none until the shipped tables have loaded. */
export function useProfiles(): { profiles?: Profile[]; error?: string } {
  const [list, setList] = useState(() => () => mmaemu.profiles());
  const refresh = useCallback(() => {
    setList(() => () => mmaemu.profiles());
  }, []);
  useEffect(() => {
    listeners.add(refresh);
    return () => {
      listeners.delete(refresh);
    };
  }, [refresh]);
  const { value, error } = useAsync(list);
  return { profiles: value, error };
}

/** For a case that names these profiles, if one is from the user's own table. */
export function ownTableCaveat(profiles: string[]): string {
  if (!profiles.some((name) => ownProfiles.has(name))) return "";
  return "This needs your table too: drop it on the page, put its folder on MMAEMU_TABLE_PATH, or give its bytes to addTable().";
}
