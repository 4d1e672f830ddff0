// The state of the shipped tables, and the place for the user's own.
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";

import { addOwnTable, retryTables, type Tables } from "../jobs/tables";
import { Problem } from "./fields";
import { FileDrop } from "./file-drop";
import { counted, messageOf } from "./text";

export function DownloadProblem({ children }: { children?: string }): JSX.Element | null {
  useEffect(() => {
    if (children) addEventListener("online", retryTables);
    return () => {
      if (children) removeEventListener("online", retryTables);
    };
  }, [children]);
  if (!children) return null;
  return (
    <div class="notice problem-box">
      <p role="alert">A download failed: {children}</p>
      <button onClick={retryTables}>Try again</button>
    </div>
  );
}

interface OwnTablesProps {
  tables: Tables;
  /** The profiles that need no button. */
  inUse: string[];
  /** What each button says after its profile's name. */
  purpose?: string;
  onChoose: (profile: string) => void;
}

export function OwnTables({ tables, inUse, purpose, onChoose }: OwnTablesProps): JSX.Element {
  const [{ note, problem }, setOutcome] = useState<{ note?: string; problem?: string }>({});
  const add = async (files: File[]): Promise<void> => {
    for (const file of files) {
      setOutcome({ note: `Reading ${file.name}…` });
      try {
        const replaced = (await addOwnTable(file)).map(({ id }) => id).join(" and ");
        setOutcome({ note: `${file.name} ${replaced ? `replaced ${replaced}` : "was added"}.` });
      } catch (error) {
        setOutcome({ problem: `${file.name}: ${messageOf(error)}` });
        return;
      }
    }
  };
  return (
    <div class="operand">
      <FileDrop label="Your own table" accept=".zst" onFiles={(files) => void add(files)}>
        <b>Your own split-K table</b>
        <span role="status">{note ?? "Optional: an imported .zst file"}</span>
      </FileDrop>
      <Problem>{problem}</Problem>
      {tables.own.map(({ id, rows, profiles }) => (
        <div class="actions" key={id}>
          <span class="hint">
            The table {id} has {counted(rows, "row")}.
          </span>
          {profiles
            .filter(({ name }) => !inUse.includes(name))
            .map(({ name }) => (
              <button
                key={name}
                onClick={() => {
                  onChoose(name);
                }}
              >
                Use {name} {purpose}
              </button>
            ))}
        </div>
      ))}
    </div>
  );
}
