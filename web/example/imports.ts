// A worker has no import map, so an example's imports of the package get its address.
import { type Literal, type Node, parse } from "acorn";
import { simple } from "acorn-walk";

/** An error that is found before the example runs. */
export class SourceError extends SyntaxError {
  constructor(
    message: string,
    readonly line?: number,
  ) {
    super(message);
  }
}

const packageName = "libmmaemu";

function treeOf(code: string): Node {
  try {
    return parse(code, { ecmaVersion: "latest", sourceType: "module", locations: true });
  } catch (error) {
    const { message, loc } = error as SyntaxError & { loc?: { line: number } };
    throw new SourceError(message.replace(/ \(\d+:\d+\)$/, ""), loc?.line);
  }
}

/** Each line keeps its number. `exported` are the package's names. */
export function linked(code: string, packageUrl: string, exported: string[]): string {
  const sources: Literal[] = [];
  const collect = ({ source }: { source?: Node | null }): void => {
    if (source?.type !== "Literal") return;
    const { value, raw, loc } = source as Literal;
    if (value === packageName) sources.push(source as Literal);
    else if (!/^(https?|data|blob):/.test(String(value)))
      throw new SourceError(
        `an example imports "${packageName}" or a whole URL, not ${String(raw)}`,
        loc?.start.line,
      );
  };
  simple(treeOf(code), {
    ExportAllDeclaration: collect,
    ExportNamedDeclaration: collect,
    ImportExpression: collect,
    ImportDeclaration(node) {
      collect(node);
      for (const each of node.source.value === packageName ? node.specifiers : []) {
        if (each.type === "ImportNamespaceSpecifier") continue;
        const name =
          "imported" in each ? code.slice(each.imported.start, each.imported.end) : "default";
        if (!exported.includes(name))
          throw new SourceError(`${packageName} has no export ${name}`, each.loc?.start.line);
      }
    },
  });
  return sources
    .sort((one, other) => other.start - one.start)
    .reduce(
      (text, { start, end }) => text.slice(0, start) + JSON.stringify(packageUrl) + text.slice(end),
      code,
    );
}
