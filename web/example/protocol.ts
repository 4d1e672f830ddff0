/** To the runner. */
export interface Order {
  code: string;
  /** Where libmmaemu.js is. */
  packageUrl: string;
  /** What the page's own relative addresses start from. */
  pageUrl: string;
}

/** From the runner. It is busy until the module, its timers and its calls have all ended. */
export type Report = { printed: string } | { error: string; line?: number } | { isBusy: boolean };
