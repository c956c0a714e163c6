import type { KeyboardEvent } from "react";

interface Props<Name extends string> {
  label: string;
  names: readonly Name[];
  chosen: Name;
  onChoose: (name: Name) => void;
  counts?: Partial<Record<Name, number>>;
  className?: string;
}

/** A row of tabs, between which the arrow keys move. */
export function Tabs<Name extends string>(props: Props<Name>) {
  const { label, names, chosen, onChoose, counts, className = "tabs" } = props;

  function move(event: KeyboardEvent<HTMLElement>) {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (!step) return;
    const index = (names.indexOf(chosen) + step + names.length) % names.length;
    onChoose(names[index] as Name);
    (event.currentTarget.children[index] as HTMLElement).focus();
  }

  return (
    <div className={className} role="tablist" aria-label={label} onKeyDown={move}>
      {names.map((name) => (
        <button
          key={name}
          type="button"
          role="tab"
          aria-selected={name === chosen}
          tabIndex={name === chosen ? 0 : -1}
          onClick={() => onChoose(name)}
        >
          {name}
          {counts?.[name] ? <span className="count">{counts[name].toLocaleString("en")}</span> : ""}
        </button>
      ))}
    </div>
  );
}
