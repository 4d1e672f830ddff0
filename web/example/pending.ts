// Counts what an example still waits for once its module has run: timers, downloads and the library's calls.

const { setTimeout: startTimeout } = globalThis;

export class Pending {
  private readonly items = new Set<unknown>();
  /** Where in the example each failed call was made, which the error's own stack may not say. */
  readonly lines = new WeakMap<object, number | undefined>();

  /** `callerLine` gives the example's line from which a call came, if it came from one. */
  constructor(
    private readonly callerLine: () => number | undefined,
    private readonly onChange: (isBusy: boolean) => void,
  ) {}

  private add(item: unknown): void {
    if (this.items.add(item).size === 1) this.onChange(true);
  }

  /** Two tasks later: what continues from the item has then run, and any rejection is reported. */
  private remove(item: unknown): void {
    startTimeout(() =>
      startTimeout(() => {
        if (this.items.delete(item) && this.items.size === 0) this.onChange(false);
      }),
    );
  }

  /** A promise is replaced by one that settles as it does, so that its rejection stays unhandled. */
  watch<Result>(result: Result): Result {
    if (!(result instanceof Promise)) return result;
    const line = this.callerLine();
    this.add(result);
    return result
      .catch((error: unknown) => {
        if (error instanceof Object && !this.lines.has(error)) this.lines.set(error, line);
        throw error;
      })
      .finally(() => {
        this.remove(result);
      }) as Result;
  }

  /** With each of its functions watched. */
  watchCalls<Owner extends object>(owner: Owner): Owner {
    const entries = Object.entries(owner).map(([name, item]: [string, unknown]) => [
      name,
      typeof item === "function"
        ? (...given: unknown[]) => this.watch((item as (...all: unknown[]) => unknown)(...given))
        : item,
    ]);
    return Object.fromEntries(entries) as Owner;
  }

  /** Replacements for the global ones. The library's own timers are not waited for. */
  timers(): object {
    const { setTimeout, setInterval, clearTimeout } = globalThis;
    const watched =
      (start: typeof setTimeout, repeats: boolean) =>
      (work: (...given: unknown[]) => void, delay?: number, ...given: unknown[]) => {
        const timer = start(() => {
          if (!repeats) this.remove(timer);
          work(...given);
        }, delay);
        if (this.callerLine() !== undefined) this.add(timer);
        return timer;
      };
    const clear = (timer?: number): void => {
      clearTimeout(timer);
      this.remove(timer);
    };
    return {
      setTimeout: watched(setTimeout, false),
      setInterval: watched(setInterval as typeof setTimeout, true),
      clearTimeout: clear,
      clearInterval: clear,
    };
  }
}
