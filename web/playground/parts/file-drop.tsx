import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";

interface FileDropProps {
  label: string;
  accept: string;
  onFiles: (files: File[]) => void;
  children: ComponentChildren;
}

export function FileDrop({ label, accept, onFiles, children }: FileDropProps): JSX.Element {
  const [isOver, setOver] = useState(false);
  return (
    <label
      class={isOver ? "drop over" : "drop"}
      onDragOver={() => {
        setOver(true);
      }}
      onDragLeave={() => {
        setOver(false);
      }}
      onDrop={({ dataTransfer }) => {
        setOver(false);
        onFiles([...(dataTransfer?.files ?? [])]);
      }}
    >
      <input
        class="unseen"
        type="file"
        aria-label={label}
        accept={accept}
        multiple
        onChange={({ currentTarget }) => {
          onFiles([...(currentTarget.files ?? [])]);
          // The same file may be chosen again, once it is mended.
          currentTarget.value = "";
        }}
      />
      {children}
    </label>
  );
}
