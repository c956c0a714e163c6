import { useVirtualizer } from "@tanstack/react-virtual";
import { type ReactNode, useLayoutEffect, useRef } from "react";

interface Props {
  label: string;
  count: number;
  row: (index: number) => ReactNode;
  /** Whether rows are still arriving. The list then follows them until someone scrolls up. */
  isGrowing: boolean;
}

/** A list of any length, of which only the rows in sight are drawn. */
export function Rows({ label, count, row, isGrowing }: Props) {
  const frame = useRef<HTMLElement>(null);
  const isFollowing = useRef(isGrowing);
  const list = useVirtualizer({
    count,
    getScrollElement: () => frame.current,
    estimateSize: () => 37,
    overscan: 8,
    useFlushSync: false,
  });
  const height = list.getTotalSize();
  useLayoutEffect(() => {
    if (isFollowing.current) frame.current?.scrollTo({ top: height });
  }, [height]);
  // This comes second, so that the last rows are still followed.
  useLayoutEffect(() => {
    isFollowing.current &&= isGrowing;
  }, [isGrowing]);

  const lastTop = useRef(0);
  function noteScroll({ scrollTop, scrollHeight, clientHeight }: HTMLElement) {
    if (scrollTop + clientHeight >= scrollHeight - 4) isFollowing.current = isGrowing;
    else if (scrollTop < lastTop.current) isFollowing.current = false;
    lastTop.current = scrollTop;
  }

  return (
    <section
      ref={frame}
      className="rows"
      aria-label={label}
      // biome-ignore lint/a11y/noNoninteractiveTabindex: The keyboard scrolls what has the focus.
      tabIndex={0}
      onScroll={(event) => noteScroll(event.currentTarget)}
    >
      <ol style={{ height }}>
        {list.getVirtualItems().map(({ index, start }) => (
          <li
            key={index}
            ref={list.measureElement}
            data-index={index}
            aria-posinset={index + 1}
            aria-setsize={count}
            style={{ top: start }}
          >
            {row(index)}
          </li>
        ))}
      </ol>
    </section>
  );
}
