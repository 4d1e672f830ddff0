import { spawnSync } from "node:child_process";

// The first has no windows to draw, and so takes a fifth less time.
const names = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"];
const search = names.map((name) => `command -v ${name}`).join(" || ");

export const chromiumPath =
  process.env.MMAEMU_CHROMIUM ??
  spawnSync("sh", ["-c", search], { encoding: "utf8" }).stdout.trim();
export const noChromium = !chromiumPath && "needs chromium on PATH, or MMAEMU_CHROMIUM";

// As a program, it tells ./dev whether there is one.
if (import.meta.main && noChromium) process.exitCode = 1;
