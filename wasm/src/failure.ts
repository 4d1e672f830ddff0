// Errors as data, which is how they leave the module and a worker.
import * as errors from "./errors.js";
import type { Failure } from "./types.js";

export function toError({ name, message }: Failure): errors.MmaemuError {
  const classes: Record<string, typeof errors.MmaemuError | undefined> = errors;
  return new (classes[name] ?? errors.MmaemuError)(message);
}

export function toFailure(error: unknown): Failure {
  return error instanceof Error
    ? { name: error.name, message: error.message }
    : { name: "Error", message: String(error) };
}
