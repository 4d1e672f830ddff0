// Keeps the address and the page in step, in both directions.
import { useLayoutEffect } from "preact/hooks";

/** Browsers limit how often a page may change its address, and an edit's own frame comes first. */
const delay = 100;
const editedState = "edited";

/** `fragment` is what the address should become, if anything. `follow` gets one that a link or Back gave. */
export function useAddress(fragment: string | undefined, follow: (fragment: string) => void): void {
  // At once, since the address can change before the first frame.
  useLayoutEffect(() => {
    const listener = (): void => {
      follow(location.hash);
    };
    addEventListener("hashchange", listener);
    return () => {
      removeEventListener("hashchange", listener);
    };
  }, [follow]);

  useLayoutEffect(() => {
    if (fragment === undefined) return;
    const { hash } = location;
    const write = (): void => {
      // A link that was followed meanwhile wins.
      if (location.hash !== hash || hash === fragment) return;
      // The first edit makes an entry, so that Back gives the case as it was opened.
      history[history.state === editedState ? "replaceState" : "pushState"](
        editedState,
        "",
        fragment,
      );
    };
    const timer = setTimeout(write, delay);
    // A link must not leave an entry behind that lacks the last edit.
    addEventListener("click", write, true);
    return () => {
      clearTimeout(timer);
      removeEventListener("click", write, true);
    };
  }, [fragment]);
}
