// <mmaemu-example>: its text is a JavaScript module, which the reader can edit and run.
import { Editor } from "./editor";
import styles from "./element.css?inline";
import { make } from "./make";
import type { Order, Report } from "./protocol";
import runnerUrl from "./runner?worker&url";
import { startWorker } from "./worker-url";

const tagName = "mmaemu-example";
const packageName = "libmmaemu.js";
/** How long a finished example is kept, for a promise of a kind that the runner does not watch. */
const lingerMilliseconds = 60_000;

/** Without the indentation of the page around it. */
function dedent(text: string): string {
  const indents = [...text.matchAll(/^[ \t]*(?=\S)/gm)].map(([indent]) => indent.length);
  const common = indents.length > 0 ? Math.min(...indents) : 0;
  return text.replace(new RegExp(`^[ \\t]{0,${common}}`, "gm"), "").trim();
}

class Example extends HTMLElement {
  private readonly runButton = make("button", { textContent: "Run", className: "run" });
  // A disabled button would drop the keyboard's focus.
  private readonly stopButton = make("button", { textContent: "Stop", ariaDisabled: "true" });
  private readonly resetButton = make("button", { textContent: "Reset" });
  private readonly status = make("span", {
    role: "status",
    textContent: "Edit it, and run it in your browser.",
  });
  private readonly output = make("output", { ariaLabel: "What the example printed" });
  private worker?: Worker;
  private lingering?: number;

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
    this.interrupt();
  }

  private build(): void {
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(styles);
    const root = this.attachShadow({ mode: "open" });
    root.adoptedStyleSheets = [sheet];
    const index = [...document.querySelectorAll(tagName)].indexOf(this);
    const editor = new Editor(dedent(this.textContent), `${location.pathname} ${index}`);
    const buttons = [this.runButton, this.stopButton, this.resetButton];
    const bar = make("div", { className: "bar" }, ...buttons, this.status);
    root.append(make("div", { className: "frame" }, editor.element, bar, this.output));

    editor.input.onkeydown = (event) => {
      // The page around it may have shortcuts, such as / to search.
      event.stopPropagation();
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.run(editor);
    };
    this.runButton.onclick = () => {
      this.run(editor);
    };
    this.stopButton.onclick = () => {
      this.interrupt();
    };
    this.resetButton.onclick = () => {
      editor.reset();
      this.end("Reset.");
      this.output.replaceChildren();
    };
    if (this.hasAttribute("autorun")) this.run(editor);
  }

  private run(editor: Editor): void {
    this.end();
    this.show("Running…", true);
    this.output.replaceChildren();
    editor.markLine();
    const code = editor.input.value;
    const fail = (message: string, line?: number): void => {
      const textContent = line === undefined ? message : `${message} (line ${line})`;
      this.output.append(make("span", { className: "error", textContent }));
      if (editor.input.value === code) editor.markLine(line);
      this.end("It failed.");
    };
    const worker = (this.worker = startWorker(new URL(runnerUrl, import.meta.url)));
    worker.onerror = (event) => {
      event.preventDefault();
      fail(
        event.message || "The runner could not be loaded. Its host must allow cross-origin reads.",
      );
    };
    worker.onmessage = ({ data }: MessageEvent<Report>) => {
      if (worker !== this.worker) return;
      if ("printed" in data) this.output.append(data.printed);
      else if ("error" in data) fail(data.error, data.line);
      else this.follow(data.isBusy);
    };
    const packageUrl = new URL(packageName, import.meta.url).href;
    worker.postMessage({ code, packageUrl, pageUrl: document.baseURI } satisfies Order);
  }

  private follow(isBusy: boolean): void {
    this.show(isBusy ? "Running…" : "Done.", isBusy);
    clearTimeout(this.lingering);
    if (isBusy) return;
    this.lingering = window.setTimeout(() => {
      this.end();
    }, lingerMilliseconds);
  }

  private show(status: string, isBusy: boolean): void {
    this.status.textContent = status;
    this.stopButton.ariaDisabled = String(!isBusy);
  }

  private interrupt(): void {
    this.end(this.stopButton.ariaDisabled === "true" ? undefined : "Stopped.");
  }

  private end(status?: string): void {
    clearTimeout(this.lingering);
    this.worker?.terminate();
    this.worker = undefined;
    if (status) this.show(status, false);
  }
}

if (!customElements.get(tagName)) customElements.define(tagName, Example);
