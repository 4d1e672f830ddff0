import { createContext, type JSX } from "preact";
import { useCallback, useContext, useEffect, useMemo } from "preact/hooks";

import { type Direction, type Page, type SetPage, stepped } from "../link/page";

/** Rises whenever a link, Back or Undo replaces the case, which ends whatever was under way in it. */
export const Replacements = createContext(0);

type PossibleSteps = Partial<Record<Direction, () => void>>;
export const UndoSteps = createContext<PossibleSteps>({});

/** A field of text has the browser's own undo. */
function directionOf(event: KeyboardEvent): Direction | undefined {
  const { target, ctrlKey, metaKey, altKey, shiftKey } = event;
  const isOwn = target instanceof Element && target.closest("[type=text], textarea, dialog");
  if (isOwn || altKey || !(ctrlKey || metaKey)) return undefined;
  const key = event.key.toLowerCase();
  if (key === "z") return shiftKey ? "future" : "past";
  return key === "y" && ctrlKey ? "future" : undefined;
}

/** Undo and Redo, for their buttons and their keys. */
export function useSteps({ trails, view }: Page, setPage: SetPage): PossibleSteps {
  const [canUndo, canRedo] = [trails[view].past.length > 0, trails[view].future.length > 0];
  const step = useCallback(
    (toward: Direction) => () => {
      setPage((old) => stepped(old, toward));
    },
    [setPage],
  );
  useEffect(() => {
    const listener = (event: KeyboardEvent): void => {
      const toward = directionOf(event);
      if (!toward) return;
      event.preventDefault();
      step(toward)();
    };
    addEventListener("keydown", listener);
    return () => {
      removeEventListener("keydown", listener);
    };
  }, [step]);
  return useMemo(
    () => ({ ...(canUndo && { past: step("past") }), ...(canRedo && { future: step("future") }) }),
    [canUndo, canRedo, step],
  );
}

export function UndoButtons(): JSX.Element {
  const { past, future } = useContext(UndoSteps);
  // A disabled button would drop the keyboard's focus at either end.
  return (
    <>
      <button aria-disabled={!past} title="Ctrl+Z" onClick={past}>
        Undo
      </button>
      <button aria-disabled={!future} title="Ctrl+Shift+Z" onClick={future}>
        Redo
      </button>
    </>
  );
}
