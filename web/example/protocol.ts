/** To the runner. */
export interface Order {
  code: string;
  /** Where libmmaemu.js is. */
  packageUrl: string;
}

/** From the runner. */
export type Report = { printed: string } | { error: string } | { finished: true };
