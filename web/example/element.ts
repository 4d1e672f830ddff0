// <mmaemu-example>: its text is a JavaScript module, which the reader can edit and run.
import { parse, type ParseOptions } from "sugar-high/core";
import * as javascript from "sugar-high/lang/javascript";

import styles from "./element.css?inline";
import type { Order, Report } from "./protocol";
import runnerUrl from "./runner?worker&url";
import { startWorker } from "./worker-url";

const tagName = "mmaemu-example";
const packageName = "libmmaemu.js";

function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]>,
  ...children: Node[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Without the indentation of the page around it. */
function dedent(text: string): string {
  const indents = [...text.matchAll(/^[ \t]*(?=\S)/gm)].map(([indent]) => indent.length);
  const common = indents.length > 0 ? Math.min(...indents) : 0;
  return text.replace(new RegExp(`^[ \\t]{0,${common}}`, "gm"), "").trim();
}

class Example extends HTMLElement {
  private readonly colours = make("pre", { ariaHidden: "true" });
  private readonly editor = make("textarea", {
    ariaLabel: "Example code",
    spellcheck: false,
    autocapitalize: "off",
  });
  private readonly runButton = make("button", { textContent: "Run", className: "run" });
  private readonly resetButton = make("button", { textContent: "Reset" });
  private readonly status = make("span", {
    role: "status",
    textContent: "Edit it, and run it in your browser.",
  });
  private readonly output = make("output", { ariaLabel: "What the example printed" });
  private original = "";
  private worker?: Worker;

  connectedCallback(): void {
    // While a page is being parsed, an element is connected before it has its text.
    if (document.readyState === "loading") {
      document.addEventListener(
        "DOMContentLoaded",
        () => {
          this.connectedCallback();
        },
        { once: true },
      );
    } else if (!this.shadowRoot) {
      this.build();
    }
  }

  disconnectedCallback(): void {
    if (this.worker) this.stop("Stopped.");
  }

  private build(): void {
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(styles);
    const root = this.attachShadow({ mode: "open" });
    root.adoptedStyleSheets = [sheet];
    root.append(
      make("div", { className: "code" }, this.colours, this.editor),
      make("div", { className: "bar" }, this.runButton, this.resetButton, this.status),
      this.output,
    );

    this.original = dedent(this.textContent);
    const reset = (): void => {
      this.editor.value = this.original;
      this.paint();
    };
    reset();
    this.editor.oninput = () => {
      this.paint();
    };
    this.editor.onkeydown = (event) => {
      // The page around it may have shortcuts, such as / to search.
      event.stopPropagation();
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.run();
    };
    this.runButton.onclick = () => {
      if (this.worker) this.stop("Stopped.");
      else this.run();
    };
    this.resetButton.onclick = () => {
      reset();
      this.stop("Reset.");
      this.output.replaceChildren();
    };
    if (this.hasAttribute("autorun")) this.run();
  }

  private paint(): void {
    const tokens = parse(this.editor.value, javascript as ParseOptions).lines.flatMap((line) => [
      ...line.tokens,
      { type: "break", value: "\n" },
    ]);
    this.colours.replaceChildren(
      ...tokens.map(({ type, value }) => make("span", { className: type, textContent: value })),
    );
  }

  private run(): void {
    this.stop("Running…");
    this.output.replaceChildren();
    this.runButton.textContent = "Stop";
    const fail = (message: string): void => {
      this.output.append(make("span", { className: "error", textContent: message }));
      this.stop("It failed.");
    };
    const worker = (this.worker = startWorker(new URL(runnerUrl, import.meta.url)));
    worker.onerror = (event) => {
      event.preventDefault();
      fail(
        event.message || "The runner could not be loaded. Its host must allow cross-origin reads.",
      );
    };
    worker.onmessage = ({ data }: MessageEvent<Report>) => {
      if ("printed" in data) this.output.append(data.printed);
      else if ("error" in data) fail(data.error);
      else this.stop("Done.");
    };
    const packageUrl = new URL(packageName, import.meta.url).href;
    worker.postMessage({ code: this.editor.value, packageUrl } satisfies Order);
  }

  private stop(status: string): void {
    this.worker?.terminate();
    this.worker = undefined;
    this.runButton.textContent = "Run";
    this.status.textContent = status;
  }
}

if (!customElements.get(tagName)) customElements.define(tagName, Example);
