import type { JSX } from "preact";

/** VitePress's, so that the manual and the playground agree. */
const storageKey = "vitepress-theme-appearance";
const { dataset } = document.documentElement;

export function applySavedTheme(): void {
  try {
    dataset.theme = localStorage.getItem(storageKey) ?? "auto";
  } catch {
    // Storage is blocked, so the system's theme holds.
  }
}

function switchTheme(): void {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const present = dataset.theme === "dark" || dataset.theme === "light" ? dataset.theme : system;
  const next = present === "dark" ? "light" : "dark";
  dataset.theme = next === system ? "auto" : next;
  try {
    localStorage.setItem(storageKey, dataset.theme);
  } catch {
    // The choice lasts as long as the page.
  }
}

export function ThemeButton(): JSX.Element {
  return (
    <button
      class="icon"
      aria-label="Switch between light and dark"
      title="Light or dark"
      onClick={switchTheme}
    >
      <svg viewBox="0 0 16 16" width="16" height="16" aria-hidden="true">
        <circle cx="8" cy="8" r="6.5" fill="none" stroke="currentColor" stroke-width="1.5" />
        <path d="M8 1.5a6.5 6.5 0 0 1 0 13z" fill="currentColor" />
      </svg>
    </button>
  );
}
