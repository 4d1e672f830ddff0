// Fetches each shipped table when a call first needs it.
import { type Engine, TableNeeded } from "./engine.js";
import { InvalidArgumentError } from "./errors.js";
import { toFailure } from "./failure.js";
import { abortable, type Runtime } from "./runtime.js";
import { tableUrls } from "./table-urls.js";

export class TableFetcher {
  private readonly pending = new Map<string, Promise<void>>();

  constructor(
    private readonly engine: Engine,
    private readonly runtime: Runtime,
    private readonly folder?: URL,
  ) {}

  /** Makes the call, and again after fetching each table that it lacks. */
  async retrying(call: () => unknown, signal?: AbortSignal): Promise<unknown> {
    for (;;) {
      try {
        return call();
      } catch (error) {
        if (!(error instanceof TableNeeded)) throw error;
        const { id } = error;
        // Calls share a download, and a failed one is forgotten.
        const supplied =
          this.pending.get(id) ?? this.supply(id).finally(() => this.pending.delete(id));
        this.pending.set(id, supplied);
        await abortable(supplied, signal);
      }
    }
  }

  private urlOf(id: string): URL | undefined {
    if (!this.folder) return tableUrls()[id];
    const url = new URL(this.folder);
    url.pathname = url.pathname.replace(/\/?$/, `/${id}.zst`);
    return url;
  }

  private async supply(id: string): Promise<void> {
    const url = this.urlOf(id);
    try {
      if (!url) throw new Error("the package lacks it");
      this.engine.call("supplyTable", { id }, { bytes: await this.runtime.read(url) });
    } catch (cause) {
      const remedies = [
        { option: "tablesUrl", effect: "to give load() the tables' folder" },
        { option: "preset", effect: "for the arithmetic alone, which needs no table" },
      ];
      throw new InvalidArgumentError(
        `cannot load the table ${id} from ${String(url)}: ${toFailure(cause).message}`,
        { cause, remedies },
      );
    }
  }
}
