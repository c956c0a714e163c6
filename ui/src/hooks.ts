import { useEffect, useState, useSyncExternalStore } from "react";
import { type Catalog, getCatalog, messageOf, Refusal } from "./api";
import type { Run } from "./run";

const POLL_MS = 700;

export interface Loaded<T> {
  value?: T;
  problem?: string;
}

/** Calls `load` whenever it is a new function. The last value stays until the next one is there. */
export function useLoaded<T>(load: () => Promise<T>): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T>>({});
  useEffect(() => {
    let isCurrent = true;
    load().then(
      (value) => isCurrent && setLoaded({ value }),
      (error) => isCurrent && setLoaded({ problem: messageOf(error) }),
    );
    return () => {
      isCurrent = false;
    };
  }, [load]);
  return loaded;
}

export interface CatalogState {
  catalog?: Catalog;
  problem?: string;
  needsToken?: boolean;
}

/**
 * Follows the host's catalogue while the page is visible. It stops asking when the host wants a
 * token, and the returned function starts it again.
 */
export function useCatalog(): [CatalogState, () => void] {
  const [state, setState] = useState<CatalogState>({});
  const isStopped = state.needsToken;
  useEffect(() => {
    if (isStopped) return;
    let isCurrent = true;
    let version = "";
    const poll = async () => {
      try {
        const catalog = version && document.hidden ? undefined : await getCatalog(version);
        if (catalog && isCurrent) {
          version = catalog.version;
          setState({ catalog });
        }
      } catch (error) {
        version = "";
        const needsToken = error instanceof Refusal && error.code === "UNAUTHENTICATED";
        if (isCurrent) setState((old) => ({ ...old, needsToken, problem: messageOf(error) }));
      }
      if (isCurrent) setTimeout(() => isCurrent && poll(), POLL_MS);
    };
    poll();
    return () => {
      isCurrent = false;
    };
  }, [isStopped]);
  return [state, () => setState(({ catalog }) => ({ catalog }))];
}

function onAddressChange(listener: () => void): () => void {
  addEventListener("hashchange", listener);
  return () => removeEventListener("hashchange", listener);
}

export function linkTo(block: string): string {
  return `#${encodeURIComponent(block)}`;
}

/** Returns the name of the block in the page's address, or "". */
export function useChosenName(): string {
  const hash = useSyncExternalStore(onAddressChange, () => location.hash.slice(1));
  try {
    return decodeURIComponent(hash);
  } catch {
    return hash;
  }
}

const never = () => () => {};

/** Draws the component again whenever `read` gives another answer for the run. */
export function useRun<T>(run: Run | undefined, read: (run: Run) => T): T | undefined {
  return useSyncExternalStore(run?.subscribe ?? never, () => run && read(run));
}

/** Listens for keys anywhere on the page. */
export function useKeys(listener: (event: KeyboardEvent) => void): void {
  useEffect(() => {
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  }, [listener]);
}
