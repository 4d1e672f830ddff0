import type { Format } from "libmmaemu";
import type { ComponentChildren, JSX } from "preact";

import { hex, layoutOf, nearestCode } from "../library";
import type { Given } from "../link/codecs";
import { Problem, useEntry } from "../parts/fields";
import { parseHex } from "./reading";

const captions: Record<string, string> = {
  sign: "sign",
  exponent: "exp",
  fraction: "frac",
  ignored: "ignored",
};

interface BitEditorProps {
  given: Given;
  format: Format;
  onChange: (item: Given) => void;
  /** The control that picks the value. */
  children: ComponentChildren;
}

export function BitEditor(props: BitEditorProps): JSX.Element {
  const { given, format, onChange, children } = props;
  const codeOf = (item: Given): number =>
    typeof item === "number" ? nearestCode(item, format) : item.code;
  const code = codeOf(given);
  const { exponentBits, fractionBits, ignoredBits } = layoutOf(format);
  const sizes = { sign: 1, exponent: exponentBits, fraction: fractionBits, ignored: ignoredBits };
  const roles = Object.entries(sizes).flatMap(([role, size]) => Array<string>(size).fill(role));
  const { error, errorId, input } = useEntry(
    given,
    {
      parse: (text) => ({ code: parseHex(text, format) }),
      write: (item) => hex(codeOf(item), format),
    },
    onChange,
  );
  return (
    <div class="bit-editor">
      <div class="pick">
        {children}
        <input type="text" aria-label="Its code in hexadecimal" {...input} />
      </div>
      <Problem id={errorId}>{error}</Problem>
      <div class="bit-buttons" role="group" aria-label={`Its bits in ${format}`}>
        {roles.map((role, index) => {
          const bit = roles.length - 1 - index;
          const digit = (code >>> bit) & 1;
          return (
            <button
              key={bit}
              class={role}
              data-caption={roles[index - 1] === role ? "" : captions[role]}
              aria-label={`Bit ${bit}, ${role}: ${digit}`}
              title={`Bit ${bit}, ${role}`}
              onClick={() => {
                onChange({ code: (code ^ (1 << bit)) >>> 0 });
              }}
            >
              <span class={digit ? "one" : undefined}>{digit}</span>
            </button>
          );
        })}
      </div>
    </div>
  );
}
