// Errors as data, which is how they leave the module and a worker.
import * as errors from "./errors.js";
import type { Failure } from "./types.js";

/** What the module gives. */
export type Fault = Pick<Failure, "name" | "detail"> &
  Partial<Pick<Failure, "subject" | "remedies">>;

export function toError({ name, subject, detail, remedies }: Fault): errors.MmaemuError {
  const classes: Record<string, typeof errors.MmaemuError | undefined> = errors;
  return new (classes[name] ?? errors.MmaemuError)(detail, { subject, remedies });
}

export function toFailure(error: unknown): Failure {
  const { name, message } = error instanceof Error ? error : new Error(String(error));
  const { subject, detail, reason, remedies } =
    error instanceof errors.MmaemuError ? error : new errors.MmaemuError(message);
  return { name, message, subject, detail, reason, remedies };
}
