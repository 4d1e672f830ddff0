// A view's heading, with the case as a link or as a program.
import type { ComponentChildren, JSX } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";

import { Segments } from "./fields";
import { Replacements, UndoButtons } from "./undo";

export interface Programs {
  command: string;
  cpp: string;
  javascript: string;
  python: string;
}

const kinds = {
  link: "Link",
  command: "Command",
  python: "Python",
  cpp: "C++",
  javascript: "JavaScript",
};

interface ShareProps {
  fragment: () => string;
  programs: () => Programs;
  /** What neither a link nor a program holds. */
  caveat?: string;
}

function Forms({ fragment, programs, caveat }: ShareProps): JSX.Element {
  const [kind, setKind] = useState<keyof typeof kinds>("link");
  const [status, setStatus] = useState("");
  const text = kind === "link" ? new URL(fragment(), location.href).href : programs()[kind];
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(text);
      setStatus("Copied.");
    } catch {
      setStatus("The browser does not allow copying here. Select the text and copy it.");
    }
  };
  return (
    <>
      <Segments
        label="Form"
        titles={kinds}
        value={kind}
        onChange={(chosen) => {
          setKind(chosen);
          setStatus("");
        }}
      />
      <textarea
        aria-label="The case"
        readOnly
        value={text}
        wrap={kind === "link" ? "soft" : "off"}
      />
      {caveat && <p class="hint">{caveat}</p>}
      <form method="dialog" class="actions">
        <span role="status">{status}</span>
        <button type="button" class="primary" onClick={() => void copy()}>
          Copy
        </button>
        <button>Close</button>
      </form>
    </>
  );
}

export function Heading(
  props: ShareProps & { title: string; children: ComponentChildren },
): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const [open, setOpen] = useState(false);
  // Left open in a view that Back hides, it would block the whole page unseen.
  const replacements = useContext(Replacements);
  useLayoutEffect(() => {
    dialog.current?.close();
  }, [replacements]);
  return (
    <div class="heading">
      <h1>{props.title}</h1>
      <p>{props.children}</p>
      <div class="actions">
        <UndoButtons />
        <button
          onClick={() => {
            setOpen(true);
            dialog.current?.showModal();
          }}
        >
          Share or copy
        </button>
      </div>
      <dialog
        ref={dialog}
        aria-label="Share or copy this case"
        onClose={() => {
          setOpen(false);
        }}
      >
        <h2>Share or copy this case</h2>
        {open && <Forms {...props} />}
      </dialog>
    </div>
  );
}
