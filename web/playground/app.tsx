// The page around the views.
import type { JSX } from "preact";
import { useCallback, useEffect, useLayoutEffect, useState } from "preact/hooks";

import { InstructionView } from "./instruction/view";
import { mmaemu } from "./library";
import { type Cases, type View, type ViewProps, views } from "./link/cases";
import { toFragment } from "./link/fragment";
import { edited, opened, type SetPage } from "./link/page";
import { firstPage, saveViews } from "./link/session";
import { useAddress } from "./link/use-address";
import { ThemeButton } from "./parts/theme";
import { Replacements, UndoSteps, useSteps } from "./parts/undo";
import { useAsync } from "./parts/use-async";

const titles: Record<View, string> = {
  instruction: "Instruction",
  gemm: "GEMM",
  splitk: "Split-K",
  attention: "Attention",
};

type ViewComponent<Name extends View> = (props: ViewProps<Cases[Name]>) => JSX.Element;

// The first view does without the plots.
const loaders: { [Name in View]: () => Promise<ViewComponent<Name>> } = {
  instruction: () => Promise.resolve(InstructionView),
  gemm: async () => (await import("./gemm/view")).GemmView,
  splitk: async () => (await import("./splitk/view")).SplitView,
  attention: async () => (await import("./attention/view")).AttentionView,
};

interface LoadedProps<Name extends View> {
  view: Name;
  value: Cases[Name];
  setPage: SetPage;
}

function LoadedView<Name extends View>({ view, value, setPage }: LoadedProps<Name>): JSX.Element {
  const { value: Component, error } = useAsync<ViewComponent<Name>>(loaders[view]);
  const change = useCallback(
    (changes: Partial<Cases[Name]>) => {
      const control = document.activeElement?.closest("[type=text], [type=range], .heat-map");
      setPage((old) => edited(old, view, changes, control ?? undefined));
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
  const [page, setPage] = useState(firstPage);
  const { view, visited, trails, problems } = page;
  const linkTo = (name: View): string => toFragment(name, trails[name].present);

  useAddress(
    page.isEdited ? linkTo(view) : undefined,
    useCallback((fragment) => {
      setPage((old) => opened(fragment, old));
    }, []),
  );
  useEffect(() => {
    document.title = `${titles[view]} · Tensor core playground · libmmaemu`;
  }, [view]);
  useLayoutEffect(() => {
    window.onpagehide = () => {
      saveViews(page);
    };
  }, [page]);
  const steps = useSteps(page, setPage);

  return (
    <>
      <header class="masthead">
        <a class="brand" href={linkTo("instruction")}>
          <img src="logo.svg" alt="" width="22" height="22" />
          libmmaemu
        </a>
        <nav aria-label="Views">
          {views.map((name) => (
            <a key={name} href={linkTo(name)} aria-current={name === view ? "page" : undefined}>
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
        <Replacements value={page.replacements}>
          <UndoSteps value={steps}>
            {visited.map((name) => (
              <div key={name} class="view" id={name} hidden={name !== view}>
                <LoadedView view={name} value={trails[name].present} setPage={setPage} />
              </div>
            ))}
          </UndoSteps>
        </Replacements>
      </main>
      <footer>
        libmmaemu {mmaemu.version} computes every number here, in your browser. Nothing is uploaded.{" "}
        <a href="docs/tour.html">Take the tour</a> or read{" "}
        <a href="docs/playground.html">about this page</a>.
      </footer>
    </>
  );
}
