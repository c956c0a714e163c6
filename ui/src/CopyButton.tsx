import { useEffect, useState } from "react";

async function copy(text: string): Promise<void> {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A page that comes over plain HTTP from another machine has only this older way.
  const fill = (event: ClipboardEvent) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!isCopied) throw new Error("The browser refused to copy.");
}

export function CopyButton({ text, className }: { text: () => string; className?: string }) {
  const [outcome, setOutcome] = useState("");
  useEffect(() => {
    const timer = outcome ? setTimeout(() => setOutcome(""), 2000) : undefined;
    return () => clearTimeout(timer);
  }, [outcome]);
  return (
    <button
      type="button"
      className={className}
      aria-live="polite"
      onClick={() =>
        copy(text()).then(
          () => setOutcome("Copied"),
          () => setOutcome("Not copied"),
        )
      }
    >
      {outcome || "Copy"}
    </button>
  );
}
