// Numbers and names as the page writes them.
import type { Failure, Profile, Remedy } from "libmmaemu";

/** How a view's controls set the library's options. */
export type Controls = Record<string, ((value: Remedy["value"]) => string) | undefined>;

export const isFailure = (error: unknown): error is Failure =>
  typeof error === "object" && error !== null && "remedies" in error;

/** With those of the library's remedies that `controls` has. Its "detail" leaves out its subject. */
export function messageOf(
  error: unknown,
  controls: Controls = {},
  words: "reason" | "detail" = "reason",
): string {
  if (!isFailure(error)) return error instanceof Error ? error.message : String(error);
  const ways = error.remedies.flatMap(({ option, value, effect }) => {
    const control = controls[option];
    return control ? [`${control(value)} ${effect}`] : [];
  });
  return `${error[words]}${ways.length > 0 ? `. Use ${ways.join(", or ")}` : ""}.`;
}

export function quoted(text: string): string {
  return `“${text.length > 40 ? `${text.slice(0, 40)}…` : text}”`;
}

/** With enough digits to read back exactly. */
export function decimal(value: number): string {
  return Object.is(value, -0) ? "-0" : String(value).replace("Infinity", "Inf");
}

/** For a narrow column; a value that had to be shortened says so. */
export function brief(value: number): string {
  const full = decimal(value);
  if (full.length <= 9) return full;
  const magnitude = Math.abs(value);
  return `≈${magnitude >= 1e-3 && magnitude < 1e6 ? value.toPrecision(magnitude < 1 ? 4 : 6) : value.toExponential(2)}`;
}

const grouping = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const sevenDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 7 });

export const count = (value: number): string => grouping.format(value);

export const counted = (value: number, noun: string): string =>
  `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** 4096 as 4k, and 2^20 as 1M. */
export function binary(value: number): string {
  const step = Math.min(3, Math.floor(Math.log2(value) / 10));
  return `${value / 1024 ** step}${["", "k", "M", "G"][step] ?? ""}`;
}

/** A distance, which may be a fraction. */
export function distance(ulps: number): string {
  if (ulps > 0 && ulps < 1e-4) return `${ulps.toExponential(2)} ulps`;
  return `${(ulps < 1e6 ? sevenDigits : grouping).format(ulps)} ${ulps === 1 ? "ulp" : "ulps"}`;
}

export function percent(share: number): string {
  // Only none and all may read as 0% and 100%.
  if (share > 0.999 && share < 1) return "over 99.9%";
  return share.toLocaleString("en", { style: "percent", maximumSignificantDigits: 3 });
}

export function relative(error: number): string {
  return error === 0 || !Number.isFinite(error) ? decimal(error) : error.toExponential(2);
}

const presetTitles = new Map([
  ["volta", "Volta · V100"],
  ["turing", "Turing · T4"],
  ["ampere", "Ampere · A100"],
  ["ada", "Ada · RTX 40"],
  ["hopper", "Hopper · H100"],
  ["blackwell_native", "Blackwell · B200"],
  ["b200_mma_sync", "mma.sync · B200"],
  ["sm90_mma_sync", "mma.sync · H100"],
  ["rubin", "Rubin · blocks of 32"],
  ["rubin_k64", "Rubin · blocks of 64"],
  ["cdna1", "CDNA 1 · MI100"],
  ["cdna2", "CDNA 2 · MI250"],
  ["cdna2_legacy_bf16", "CDNA 2 · older bf16"],
  ["cdna3", "CDNA 3 · MI300"],
  ["rdna3", "RDNA 3 · RX 7000"],
  ["rdna4", "RDNA 4 · RX 9000"],
  ["custom", "Custom"],
]);

export const presetTitle = (name: string): string => presetTitles.get(name) ?? name;

export const profileTitle = ({ name, device }: Profile): string =>
  device ? `${device.gpu.replace(/^NVIDIA (GeForce )?/, "")} · ${name}` : name;

/** For the choice "auto", with what it comes to if that is known. */
export const autoTitle = (found?: string | false): string => (found ? `Auto: ${found}` : "Auto");

export const inputsTitle = (inputs: string): string => inputs.replace("x", " × ");

export function splitTitle({
  S,
  scheme,
  merge,
}: {
  S: number;
  scheme: string;
  merge?: string;
}): string {
  return S === 1 ? "S = 1" : `S = ${S}, ${scheme}${merge && merge !== "wide" ? `, ${merge}` : ""}`;
}
