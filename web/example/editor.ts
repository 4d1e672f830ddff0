// An example's code, in colour and with its lines numbered. Edits last as long as the tab does.
import { parse, type ParseOptions } from "sugar-high/core";
import * as javascript from "sugar-high/lang/javascript";

import { make } from "./make";

export class Editor {
  private readonly colours = make("pre", { ariaHidden: "true" });
  readonly input = make("textarea", {
    ariaLabel: "Example code",
    spellcheck: false,
    autocapitalize: "off",
  });
  readonly element = make("div", { className: "code" }, this.colours, this.input);
  private readonly storageKey: string;

  /** `place` tells examples with one text apart. Edits of an older text do not come back. */
  constructor(
    private readonly original: string,
    place: string,
  ) {
    this.storageKey = `mmaemu-example ${place} ${original}`;
    this.input.value = this.withStorage((storage) => storage.getItem(this.storageKey)) ?? original;
    this.input.oninput = () => {
      this.paint();
      this.withStorage((storage) => {
        storage.setItem(this.storageKey, this.input.value);
      });
    };
    this.paint();
  }

  reset(): void {
    this.input.value = this.original;
    this.paint();
    this.withStorage((storage) => {
      storage.removeItem(this.storageKey);
    });
  }

  /** Counted from 1. The mark goes with the next edit. */
  markLine(line?: number): void {
    for (const [index, each] of [...this.colours.children].entries())
      each.classList.toggle("failed", index + 1 === line);
  }

  private paint(): void {
    const lines = parse(this.input.value, javascript as ParseOptions).lines.map(({ tokens }) =>
      make(
        "div",
        {},
        ...tokens.map(({ type, value }) => make("span", { className: type, textContent: value })),
      ),
    );
    this.colours.replaceChildren(...lines);
  }

  private withStorage<Result>(work: (storage: Storage) => Result): Result | undefined {
    try {
      return work(sessionStorage);
    } catch {
      // Storage is blocked, so edits last as long as the page.
      return undefined;
    }
  }
}
