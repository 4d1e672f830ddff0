// All that the page holds: each view's case, and the cases that Undo and Redo lead to.
import { openingCase } from "../instruction/gallery";
import { type Cases, initialCase, type View } from "./cases";
import { fromFragment, toFragment } from "./fragment";

export type Direction = "past" | "future";

/** In both directions, the nearest case is the last. */
type Trail<Case> = Record<Direction, Case[]> & { present: Case };

export interface Page {
  view: View;
  /** These stay mounted, so that their results outlast a visit to another. */
  visited: View[];
  trails: { [Name in View]: Trail<Cases[Name]> };
  problems: string[];
  /** Whether the address has yet to follow. */
  isEdited: boolean;
  /** How often a link, Back or Undo has replaced what is shown. */
  replacements: number;
  /** Further edits of these settings in this field or slider are the same step for Undo. */
  lastEdit?: { control: Element; keys: string };
}

export type SetPage = (update: (old: Page) => Page) => void;

const mostSteps = 200;

function withCase<Name extends View>(
  page: Page,
  view: Name,
  present: Cases[Name],
  joinsLast: boolean,
): Page {
  const trail: Trail<Cases[Name]> = page.trails[view];
  const text = toFragment(view, present);
  const isSame = (other?: Cases[Name]): boolean => !!other && toFragment(view, other) === text;
  if (isSame(trail.present)) return page;
  const past = joinsLast ? trail.past : [...trail.past.slice(-mostSteps), trail.present];
  // Typing that ends where it began is no step.
  const isVoid = joinsLast && isSame(past.at(-1));
  const next = { past: isVoid ? past.slice(0, -1) : past, present, future: [] };
  return {
    ...page,
    trails: { ...page.trails, [view]: next },
    lastEdit: isVoid ? undefined : page.lastEdit,
  };
}

export function edited<Name extends View>(
  page: Page,
  view: Name,
  changes: Partial<Cases[Name]>,
  control?: Element,
): Page {
  const present = { ...page.trails[view].present, ...changes };
  const keys = String(Object.keys(changes));
  const lastEdit = control && { control, keys };
  const joinsLast = page.lastEdit?.keys === keys && page.lastEdit.control === control;
  const next = withCase({ ...page, lastEdit }, view, present, joinsLast);
  return next.trails === page.trails ? page : { ...next, isEdited: true };
}

/** One step of Undo or Redo, in the view that is shown. */
export function stepped(page: Page, toward: Direction): Page {
  const trail = page.trails[page.view];
  const present = trail[toward].at(-1);
  if (!present) return page;
  const behind = toward === "past" ? "future" : "past";
  const next = {
    present,
    [toward]: trail[toward].slice(0, -1),
    [behind]: [...trail[behind], trail.present],
  };
  return {
    ...page,
    trails: { ...page.trails, [page.view]: next },
    isEdited: true,
    replacements: page.replacements + 1,
    lastEdit: undefined,
  };
}

export function opened(fragment: string, before?: Page): Page {
  const link = fromFragment(fragment);
  const isBare = !link.view && link.problems.length === 0;
  const cases = isBare ? { instruction: openingCase() } : link.cases;
  const view = link.view ?? (before && !isBare ? before.view : "instruction");
  const start = <Case>(present: Case): Trail<Case> => ({ past: [], present, future: [] });
  const page = {
    view,
    visited: [...new Set([...(before?.visited ?? []), view])],
    trails: before?.trails ?? {
      instruction: start(cases.instruction ?? openingCase()),
      gemm: start(cases.gemm ?? initialCase("gemm")),
      splitk: start(cases.splitk ?? initialCase("splitk")),
      attention: start(cases.attention ?? initialCase("attention")),
    },
    problems: link.problems,
    isEdited: false,
    replacements: (before?.replacements ?? 0) + 1,
  };
  const given = cases[view];
  return given ? withCase(page, view, given, false) : page;
}
