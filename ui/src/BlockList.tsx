import { type KeyboardEvent, useDeferredValue, useEffect, useMemo, useRef, useState } from "react";
import type { Block } from "./api";
import { linkTo, useKeys } from "./hooks";
import { categoryName } from "./words";

const NO_CATEGORY = "Other";

/** Returns the blocks that mention every word, under each of their categories. */
function search(blocks: Block[], query: string): [string, Block[]][] {
  const words = query.toLowerCase().split(/\s+/);
  const groups = new Map<string, Block[]>();
  for (const block of blocks) {
    const categories =
      block.categories.length > 0 ? block.categories.map(categoryName) : [NO_CATEGORY];
    const text = [block.name, block.id, block.description, ...categories].join(" ").toLowerCase();
    if (!words.every((word) => text.includes(word))) continue;
    for (const category of categories) {
      groups.set(category, [...(groups.get(category) ?? []), block]);
    }
  }
  const rank = (category: string) => Number(category === NO_CATEGORY);
  return [...groups].sort(([a], [b]) => rank(a) - rank(b) || a.localeCompare(b));
}

/** The catalogue. It is one stop for the tab key, and the arrow keys move within it. */
export function BlockList({ blocks, chosen }: { blocks: Block[]; chosen: string }) {
  const [query, setQuery] = useState("");
  const shownQuery = useDeferredValue(query);
  const groups = useMemo(() => search(blocks, shownQuery), [blocks, shownQuery]);
  const box = useRef<HTMLInputElement>(null);

  const list = useRef<HTMLDivElement>(null);
  useEffect(() => {
    // After a click the link is in sight already, perhaps under the block's second category.
    if (!chosen || list.current?.matches(":hover")) return;
    list.current?.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }, [chosen]);

  useKeys((event) => {
    const isTyping = (event.target as Element).matches("input, textarea, select");
    if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    box.current?.focus();
    box.current?.select();
  });

  function move(event: KeyboardEvent<HTMLElement>) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const stops = [...event.currentTarget.querySelectorAll<HTMLElement>("input, li a")];
    stops[stops.indexOf(event.target as HTMLElement) + step]?.focus();
  }

  function openBest(event: KeyboardEvent) {
    if (event.key !== "Enter" || event.ctrlKey || event.metaKey) return;
    const found = search(blocks, query).flatMap(([, members]) => members);
    const start = query.trim().toLowerCase();
    const best = found.find((block) => block.name.toLowerCase().startsWith(start)) ?? found[0];
    if (best) location.hash = linkTo(best.name);
  }

  const holdsChosen = ([, members]: [string, Block[]]) => members.some((b) => b.name === chosen);
  const stopGroup = groups.find(holdsChosen) ?? groups[0];
  const stop = stopGroup?.[1].find((block) => block.name === chosen) ?? stopGroup?.[1][0];
  return (
    <nav className="catalog" aria-label="Blocks" onKeyDown={move}>
      <header>
        <a className="brand" href="./#">
          <img src="icon.svg" alt="" width="22" height="22" />
          blockhost
        </a>
        <input
          ref={box}
          type="search"
          aria-label="Search blocks"
          placeholder="Search blocks"
          value={query}
          onChange={(event) => setQuery(event.target.value)}
          onKeyDown={openBest}
        />
      </header>
      <div ref={list} className="groups">
        {groups.map(([category, members]) => (
          <section key={category}>
            <h2>
              {category} <span className="count">{members.length}</span>
            </h2>
            <ul>
              {members.map((block) => (
                <li key={block.id}>
                  <a
                    href={linkTo(block.name)}
                    title={block.description}
                    className={block.disabled ? "muted" : undefined}
                    aria-current={block.name === chosen ? "page" : undefined}
                    tabIndex={block === stop && category === stopGroup?.[0] ? 0 : -1}
                  >
                    {block.name}
                  </a>
                </li>
              ))}
            </ul>
          </section>
        ))}
        {groups.length === 0 && shownQuery && <p className="muted">No block matches.</p>}
      </div>
    </nav>
  );
}
