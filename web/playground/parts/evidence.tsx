// How far a result can be trusted.
import type { Maturity, Warning } from "libmmaemu";
import type { JSX } from "preact";

const meanings: Record<Maturity, string> = {
  validated: "Recordings of real GPUs are reproduced bit for bit",
  experimental: "No recording of a real GPU settles this",
  custom: "Your own numbers, which model no GPU",
};

export function Badge({ maturity }: { maturity: Maturity }): JSX.Element {
  return (
    <span class={`badge ${maturity}`} title={meanings[maturity]}>
      {maturity}
    </span>
  );
}

export function Warnings({
  warnings,
  notes = [],
}: {
  warnings: Warning[];
  notes?: string[];
}): JSX.Element | null {
  if (warnings.length + notes.length === 0) return null;
  return (
    <ul class="warnings">
      {warnings.map(({ name, message }) => (
        <li key={message} class="warning" title={name}>
          {message}
        </li>
      ))}
      {notes.map((note) => (
        <li key={note}>{note}</li>
      ))}
    </ul>
  );
}
