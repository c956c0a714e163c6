// One run of a session: its unread events, its credit and its deadline.

import { toBinary } from "@bufbuild/protobuf";
import type { CallError } from "./errors.js";
import * as wire from "./gen/blockhost/v1/blockhost_pb.js";

const CREDIT_BYTES = 64 * 1024;

/** The session ended without carrying out the start, which can be made again at once. */
export const NOT_CARRIED: unique symbol = Symbol("not carried");

/** Undefined stands for the status OK. */
export type RunEnd = CallError | typeof NOT_CARRIED | undefined;

/** What a run asks of its session. */
export interface Carrier {
  credit(run: SessionRun, bytes: number): void;
  cancel(run: SessionRun): void;
}

export class SessionRun {
  /** Its start has been written. */
  sent = false;
  /** The host has sent frames for it. */
  answered = false;
  /** Set once no more events will be added. */
  #end: { value: RunEnd } | undefined;
  readonly #events: wire.SessionEvent[] = [];
  #uncredited = 0;
  #wake = () => {};
  readonly #carrier: Carrier;

  constructor(
    readonly id: bigint,
    carrier: Carrier,
  ) {
    this.#carrier = carrier;
  }

  add(event: wire.SessionEvent): void {
    this.answered = true;
    this.#events.push(event);
    this.#wake();
  }

  /** Ends the run after the events that have arrived. */
  close(end: RunEnd): void {
    this.#end ??= { value: end };
    this.#wake();
  }

  /** Yields the events as a call of its own would, and cancels the run if it is left early. */
  async *read(
    signal: AbortSignal,
    deadline: Date | undefined,
    overdue: () => CallError,
  ): AsyncGenerator<wire.SessionEvent, RunEnd> {
    const cancel = () => this.#abandon();
    const stopTimer = deadline && at(deadline, () => this.#abandon(overdue));
    signal.addEventListener("abort", cancel);
    try {
      for (;;) {
        signal.throwIfAborted();
        const event = this.#events.shift();
        if (event) {
          if (!this.#end) this.#giveCredit(event.frames);
          yield event;
        } else if (this.#end) {
          return this.#end.value;
        } else {
          await new Promise<void>((resolve) => {
            this.#wake = resolve;
          });
        }
      }
    } finally {
      signal.removeEventListener("abort", cancel);
      stopTimer?.();
      cancel();
    }
  }

  #giveCredit(frames: wire.Frame[]): void {
    for (const frame of frames) this.#uncredited += toBinary(wire.FrameSchema, frame).length;
    if (this.#uncredited < CREDIT_BYTES) return;
    this.#carrier.credit(this, this.#uncredited);
    this.#uncredited = 0;
  }

  #abandon(failure?: () => CallError): void {
    if (this.#end) return;
    this.#events.length = 0;
    this.close(failure?.());
    this.#carrier.cancel(this);
  }
}

/** Calls `action` at that time, or at once if it has passed. Returns what stops the timer. */
function at(time: Date, action: () => void): () => void {
  let timer: NodeJS.Timeout | undefined;
  const check = () => {
    const left = time.getTime() - Date.now();
    // Node would fire a longer timer at once.
    if (left > 0) timer = setTimeout(check, Math.min(left, 2 ** 31 - 1));
    else action();
  };
  check();
  return () => clearTimeout(timer);
}
