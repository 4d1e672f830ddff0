// Errors as data, which is how they leave the module and a worker.
import * as errors from "./errors.js";
import type { Failure } from "./types.js";

/** What the module gives. */
export type Fault = Pick<Failure, "name" | "reason"> & Partial<Pick<Failure, "remedies">>;

export function toError({ name, reason, remedies }: Fault): errors.MmaemuError {
  const classes: Record<string, typeof errors.MmaemuError | undefined> = errors;
  return new (classes[name] ?? errors.MmaemuError)(reason, { remedies });
}

export function toFailure(error: unknown): Failure {
  const { name, message } = error instanceof Error ? error : new Error(String(error));
  const { reason, remedies } =
    error instanceof errors.MmaemuError ? error : { reason: message, remedies: [] };
  return { name, message, reason, remedies };
}
