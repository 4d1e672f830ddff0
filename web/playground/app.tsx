// The page around the views, and the link that holds the present one's case.
import type { JSX } from "preact";
import { useCallback, useEffect, useLayoutEffect, useState } from "preact/hooks";

import { openingCase } from "./instruction/gallery";
import { InstructionView } from "./instruction/view";
import { mmaemu } from "./library";
import { type Cases, initialCase, type View, type ViewProps } from "./link/cases";
import { fromFragment, toFragment } from "./link/fragment";
import { ThemeButton } from "./parts/theme";
import { useAsync } from "./parts/use-async";

const titles: Record<View, string> = {
  instruction: "Instruction",
  gemm: "GEMM",
  splitk: "Split-K",
};
const views = Object.keys(titles) as View[];
/** Browsers limit how often a page may change its address. */
const linkDelay = 100;
const editedState = "edited";

interface Page {
  view: View;
  /** These stay mounted, so that their files and results outlast a visit to another. */
  visited: View[];
  cases: Cases;
  problems: string[];
  edited: boolean;
}

function openLink(before?: Page): Page {
  const link = fromFragment(location.hash);
  const fresh = {
    instruction: openingCase(),
    gemm: initialCase("gemm"),
    splitk: initialCase("splitk"),
  };
  const isBare = !link.view && link.problems.length === 0;
  const view = link.view ?? (before && !isBare ? before.view : "instruction");
  return {
    view,
    visited: [...new Set([...(before?.visited ?? []), view])],
    cases: {
      ...fresh,
      ...before?.cases,
      ...(isBare ? { instruction: fresh.instruction } : link.cases),
    },
    problems: link.problems,
    edited: false,
  };
}

type ViewComponent<Name extends View> = (props: ViewProps<Cases[Name]>) => JSX.Element;

// The first view does without the plots.
const loaders: { [Name in View]: () => Promise<ViewComponent<Name>> } = {
  instruction: () => Promise.resolve(InstructionView),
  gemm: async () => (await import("./gemm/view")).GemmView,
  splitk: async () => (await import("./splitk/view")).SplitView,
};

interface LoadedProps<Name extends View> {
  view: Name;
  value: Cases[Name];
  setPage: (update: (old: Page) => Page) => void;
}

function LoadedView<Name extends View>({ view, value, setPage }: LoadedProps<Name>): JSX.Element {
  const { value: Component, error } = useAsync<ViewComponent<Name>>(loaders[view]);
  const change = useCallback(
    (changes: Partial<Cases[Name]>) => {
      setPage((old) => ({
        ...old,
        cases: { ...old.cases, [view]: { ...old.cases[view], ...changes } },
        edited: true,
      }));
    },
    [view, setPage],
  );
  if (Component) return <Component value={value} change={change} />;
  return (
    <p role="status">
      {error ? `This view could not be loaded; reload the page. ${error}` : "Loading…"}
    </p>
  );
}

export function App(): JSX.Element {
  const [page, setPage] = useState(openLink);
  const { view, visited, cases, problems, edited } = page;

  // At once, since the address can change before the first frame.
  useLayoutEffect(() => {
    const follow = (): void => {
      setPage(openLink);
    };
    addEventListener("hashchange", follow);
    return () => {
      removeEventListener("hashchange", follow);
    };
  }, []);

  useEffect(() => {
    document.title = `${titles[view]} · Tensor core playground · libmmaemu`;
    if (!edited) return;
    const { hash } = location;
    const timer = setTimeout(() => {
      // A link that was followed meanwhile wins.
      if (location.hash !== hash) return;
      // The first edit makes an entry, so that Back gives the case as it was opened.
      history[history.state === editedState ? "replaceState" : "pushState"](
        editedState,
        "",
        toFragment(view, cases[view]),
      );
    }, linkDelay);
    return () => {
      clearTimeout(timer);
    };
  }, [view, cases, edited]);

  return (
    <>
      <header class="masthead">
        <a class="brand" href="./">
          <img src="logo.svg" alt="" width="22" height="22" />
          libmmaemu
        </a>
        <nav aria-label="Views">
          {views.map((name) => (
            <a
              key={name}
              href={toFragment(name, cases[name])}
              aria-current={name === view ? "page" : undefined}
            >
              {titles[name]}
            </a>
          ))}
          <a href="docs/">Docs</a>
        </nav>
        <ThemeButton />
      </header>
      <main>
        {problems.length > 0 && (
          <div class="notice problem-box" role="alert">
            <div>
              <strong>Part of this link could not be read.</strong>
              <ul>
                {problems.map((problem) => (
                  <li key={problem}>{problem}</li>
                ))}
              </ul>
            </div>
            <button
              onClick={() => {
                setPage({ ...page, problems: [] });
              }}
            >
              Dismiss
            </button>
          </div>
        )}
        {visited.map((name) => (
          <div key={name} class="view" id={name} hidden={name !== view}>
            <LoadedView view={name} value={cases[name]} setPage={setPage} />
          </div>
        ))}
      </main>
      <footer>
        libmmaemu {mmaemu.version} computes every number here, in your browser. Nothing is uploaded.{" "}
        <a href="docs/tour.html">Take the tour</a> or read{" "}
        <a href="docs/playground.html">about this page</a>.
      </footer>
    </>
  );
}
