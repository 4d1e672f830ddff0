// What differs between browsers and Node.
import type { Failure } from "./types.js";
import type { Arguments } from "./arrays.js";
import type { Operation } from "./mmaemu.js";

/** What every band of one product shares. */
export interface BandSetup {
  operation: Operation;
  options: object;
  shared: Arguments;
}

/** A worker answers each but `setup`. */
export type Request =
  { code: WebAssembly.Module } | { setup: BandSetup | null } | { rows: Arguments };
export type Reply = { bytes: Uint8Array } | { error: Failure };

export interface Thread {
  post(request: Request, transfer: ArrayBuffer[]): void;
  /** Whether the thread stops the process from ending. */
  keepAlive(wanted: boolean): void;
  stop(): void;
}

export interface Runtime {
  cores: number;
  /** A caller's location as a URL. */
  locate(location: string | URL): URL;
  read(url: URL): Promise<Uint8Array<ArrayBuffer>>;
  startThread(onReply: (reply: Reply) => void, onError: (reason: string) => void): Thread;
  /** A timer that does not stop the process from ending. Returns what cancels it. */
  later(work: () => void, milliseconds: number): () => void;
}

export async function download(url: URL): Promise<Uint8Array<ArrayBuffer>> {
  const response = await fetch(url, { signal: AbortSignal.timeout(120_000) });
  if (!response.ok) throw new Error(`HTTP status ${String(response.status)}`);
  return new Uint8Array(await response.arrayBuffer());
}

/** Settles as `promise` does, unless the signal comes first. */
export async function abortable<T>(promise: Promise<T>, signal?: AbortSignal): Promise<T> {
  if (!signal) return promise;
  let stop = (): void => undefined;
  const aborted = new Promise<never>((_, reject) => {
    stop = () => {
      reject(signal.reason as Error);
    };
  });
  signal.addEventListener("abort", stop);
  if (signal.aborted) stop();
  try {
    return await Promise.race([aborted, promise]);
  } finally {
    signal.removeEventListener("abort", stop);
  }
}
