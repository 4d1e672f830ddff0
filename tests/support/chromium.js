import { spawnSync } from "node:child_process";

/** MMAEMU_CHROMIUM, or one on PATH. */
export const chromiumPath =
  process.env.MMAEMU_CHROMIUM ??
  spawnSync(
    "sh",
    ["-c", "command -v chromium || command -v chromium-browser || command -v google-chrome"],
    {
      encoding: "utf8",
    },
  ).stdout.trim();
export const noChromium = !chromiumPath && "needs chromium on PATH, or MMAEMU_CHROMIUM";

// As a program, it tells ./dev whether there is one.
if (import.meta.main && noChromium) process.exitCode = 1;
