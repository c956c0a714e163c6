// How long to wait before a call is made again.

import { setTimeout as sleep } from "node:timers/promises";
import type { CallError } from "./errors.js";

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 2000;

/** The pauses between the attempts of one call, in milliseconds. Each is twice the last. */
export class Pauses {
  readonly #deadline: number;
  #retries: number;
  #next = FIRST_PAUSE_MS;

  constructor(retries: number, deadline: Date | undefined) {
    this.#retries = retries;
    this.#deadline = deadline?.getTime() ?? Number.POSITIVE_INFINITY;
  }

  /** Returns the next pause, or undefined if the deadline would pass during it. */
  next(): number | undefined {
    const pause = this.#next * (0.75 + Math.random() / 2);
    this.#next = Math.min(this.#next * 2, LONGEST_PAUSE_MS);
    return Date.now() + pause < this.#deadline ? pause : undefined;
  }

  /** Returns the pause before a refused call is repeated, or throws `error` if it must not be. */
  afterRefusal(error: CallError): number {
    const transient = error.refused && error.status === "UNAVAILABLE";
    const pause = transient && this.#retries-- > 0 ? this.next() : undefined;
    if (pause === undefined) throw error;
    return pause;
  }

  reset(): void {
    this.#next = FIRST_PAUSE_MS;
  }
}

/** Waits, or throws the signal's own reason as soon as it aborts. */
export async function wait(milliseconds: number, signal: AbortSignal): Promise<void> {
  await sleep(milliseconds, undefined, { signal }).catch(() => {});
  signal.throwIfAborted();
}
