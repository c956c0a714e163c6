// Puts each run of a client on its current session, and opens a new one when it must.

import type * as wire from "./gen/blockhost/v1/blockhost_pb.js";
import { encode, MESSAGE_BYTES, type Session } from "./session.js";
import type { SessionRun } from "./session-run.js";

// After this long the host may have been replaced by one that has sessions.
const WITHOUT_SESSIONS_MS = 60_000;

export class Sessions {
  readonly #open: () => Session;
  #current: Session | undefined;
  #lastId = 0n;

  constructor(open: () => Session) {
    this.#open = open;
  }

  /** Returns undefined if the run needs a call of its own. */
  start(request: wire.RunRequest, traceparent = ""): SessionRun | undefined {
    const unsupportedAt = this.#current?.unsupportedAt ?? Number.NEGATIVE_INFINITY;
    if (performance.now() - unsupportedAt < WITHOUT_SESSIONS_MS) return undefined;
    // This only saves encoding a large input twice.
    if (request.inputJson.length > MESSAGE_BYTES) return undefined;
    const id = ++this.#lastId;
    const bytes = encode({ id, traceparent, kind: { case: "start", value: request } });
    if (bytes.length > MESSAGE_BYTES) return undefined;
    if (!this.#current?.takesRuns) {
      this.retire();
      this.#current = this.#open();
    }
    return this.#current.start(id, bytes);
  }

  retire(): void {
    this.#current?.retire();
  }
}
