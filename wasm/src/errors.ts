import type { Failure, Remedy } from "./types.js";

function spelled({ option, value, effect }: Remedy): string {
  return `${value === undefined ? option : `{ ${option}: ${JSON.stringify(value)} }`} ${effect}`;
}

/** The base of all errors. Each has the name that it has in C++ and on the command line. */
export class MmaemuError extends Error {
  override name = "MmaemuError";
  readonly subject: string;
  readonly reason: string;
  readonly remedies: readonly Remedy[];

  /** The reason is the detail, after any subject. The message is that, followed by the remedies. */
  constructor(
    readonly detail = "",
    {
      subject = "",
      remedies = [],
      ...options
    }: ErrorOptions & Partial<Pick<Failure, "subject" | "remedies">> = {},
  ) {
    const reason = subject ? `${subject}: ${detail}` : detail;
    const ways = remedies.map(spelled).join(", or ");
    super(ways ? `${reason}. Use ${ways}` : reason, options);
    this.subject = subject;
    this.reason = reason;
    this.remedies = remedies;
  }
}

/** The request, or a file or table that it needs, is malformed, unreadable or past a limit. */
export class InvalidArgumentError extends MmaemuError {
  override name = "InvalidArgumentError";
}

/** The profile's platform, torch or cuBLAS, refuses this call. */
export class ReferenceRejectsError extends MmaemuError {
  override name = "ReferenceRejectsError";
}

/** Nothing says how cuBLASLt splits K for this call on the profile's platform. */
export class SplitKUnknownError extends MmaemuError {
  override name = "SplitKUnknownError";
}

/** The request is well formed, but the hardware lacks it or it is not modelled. */
export class UnsupportedFeatureError extends MmaemuError {
  override name = "UnsupportedFeatureError";
}

/** The backend that was named cannot run this call, or the module cannot run at all. */
export class BackendUnavailableError extends MmaemuError {
  override name = "BackendUnavailableError";
}
