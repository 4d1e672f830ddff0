// Keeps the control in use where it is on the screen, while the results above it change height.

/** Long enough for a result from a worker to arrive. */
const holdMilliseconds = 1500;

let held: { control: Element; onScreen: number; onPage: number; until: number } | undefined;

function hold(control: Element, until: number): void {
  const { top } = control.getBoundingClientRect();
  held = { control, onScreen: top, onPage: top + scrollY, until };
}

function steady(): void {
  if (!held?.control.checkVisibility() || performance.now() > held.until) {
    held = undefined;
    return;
  }
  const { top } = held.control.getBoundingClientRect();
  // Where the layout has not moved it, any change is the user's own scrolling.
  if (Math.abs(top + scrollY - held.onPage) > 0.5) scrollBy(0, top - held.onScreen);
  hold(held.control, held.until);
  requestAnimationFrame(steady);
}

export function keepControlsSteady(): void {
  addEventListener(
    "input",
    ({ target }) => {
      if (!(target instanceof Element) || target.closest("dialog")) return;
      const until = performance.now() + holdMilliseconds;
      if (!held) requestAnimationFrame(steady);
      if (held?.control === target) held.until = until;
      else hold(target, until);
    },
    true,
  );
}
