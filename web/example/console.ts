// A console that writes text.
import { format, inspect } from "node-inspect-extracted";

const isObject = (item: unknown): item is object => typeof item === "object" && item !== null;

function tableOf(data: object, wanted?: readonly string[]): string {
  const rows = Object.entries(data instanceof Map || data instanceof Set ? [...data] : data).map(
    ([index, row]: [string, unknown]) =>
      [
        index,
        new Map<string, unknown>(Object.entries(isObject(row) ? row : { value: row })),
      ] as const,
  );
  const keys = wanted ?? [...new Set(rows.flatMap(([, row]) => [...row.keys()]))];
  const cell = (item: unknown): string => inspect(item, { depth: 0, breakLength: Infinity });
  const heading = ["(index)", ...keys];
  const lines = [
    heading,
    ...rows.map(([index, row]) => [
      index,
      ...keys.map((key) => (row.has(key) ? cell(row.get(key)) : "")),
    ]),
  ];
  const widths = heading.map((_, column) =>
    lines.reduce((most, line) => Math.max(most, line[column]?.length ?? 0), 0),
  );
  return lines
    .map((line) =>
      line
        .map((text, column) => text.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

export function textConsole(write: (text: string) => void): Partial<Console> {
  let depth = 0;
  const [counts, starts] = [new Map<string, number>(), new Map<string, number>()];
  const log = (...items: unknown[]): void => {
    write(`${format(...items).replace(/^/gm, "  ".repeat(depth))}\n`);
  };
  const group = (...items: unknown[]): void => {
    if (items.length > 0) log(...items);
    depth++;
  };
  const timeLog = (label = "default", ...items: unknown[]): void => {
    const elapsed = performance.now() - (starts.get(label) ?? NaN);
    log("%s", `${label}: ${elapsed.toFixed(1)} ms`, ...items);
  };
  return {
    ...{ log, info: log, warn: log, error: log, debug: log, trace: log, dirxml: log },
    ...{ group, groupCollapsed: group, timeLog, timeEnd: timeLog },
    groupEnd: () => (depth = Math.max(0, depth - 1)),
    time: (label = "default") => starts.set(label, performance.now()),
    countReset: (label = "default") => counts.delete(label),
    count(label = "default") {
      counts.set(label, (counts.get(label) ?? 0) + 1);
      log("%s: %d", label, counts.get(label));
    },
    assert(holds, ...items: unknown[]) {
      if (!holds)
        log(items.length > 0 ? `Assertion failed: ${format(...items)}` : "Assertion failed");
    },
    dir(item: unknown, options?: object) {
      log(inspect(item, options));
    },
    table(data: unknown, columns) {
      log(isObject(data) ? tableOf(data, columns) : data);
    },
  };
}
