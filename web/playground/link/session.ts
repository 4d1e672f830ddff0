// The address holds one view. This keeps the others through a reload, or a visit to the manual.
import { views } from "./cases";
import { toFragment } from "./fragment";
import { opened, type Page } from "./page";

const storageKey = "mmaemu-playground";

export function saveViews({ trails }: Page): void {
  const fragments = views.map((view) => toFragment(view, trails[view].present));
  try {
    sessionStorage.setItem(storageKey, fragments.join(" "));
  } catch {
    // Storage is blocked or full, so only the address is kept.
  }
}

function savedViews(): string[] {
  const [visit] = performance.getEntriesByType("navigation") as PerformanceNavigationTiming[];
  try {
    return visit?.type === "navigate" ? [] : (sessionStorage.getItem(storageKey)?.split(" ") ?? []);
  } catch {
    return [];
  }
}

export function firstPage(): Page {
  const page = opened(location.hash);
  const others = savedViews()
    .map((fragment) => opened(fragment))
    .filter(({ view }) => view !== page.view)
    .map(({ view, trails }) => ({ [view]: trails[view] }));
  return { ...page, trails: Object.assign(page.trails, ...others) as Page["trails"] };
}
