// Puts each run of a client on its current session, and opens a new one when it must.

import type * as wire from "./gen/blockhost/v1/blockhost_pb.js";
import { encode, MESSAGE_BYTES, type Session } from "./session.js";
import type { SessionRun } from "./session-run.js";

// After this long the host may have been replaced by one that has sessions.
const WITHOUT_SESSIONS_MS = 60_000;

type Opener = (onUnsupported: () => void) => Session;

export class Sessions {
  readonly #open: Opener;
  #current: Session | undefined;
  #lastId = 0n;
  #unsupportedUntil = 0;

  constructor(open: Opener) {
    this.#open = open;
  }

  /** Returns undefined if the run needs a call of its own. */
  start(request: wire.RunRequest, traceparent = ""): SessionRun | undefined {
    if (performance.now() < this.#unsupportedUntil) return undefined;
    // This only saves encoding a large input twice.
    if (request.inputJson.length > MESSAGE_BYTES) return undefined;
    const id = ++this.#lastId;
    const bytes = encode({ id, traceparent, kind: { case: "start", value: request } });
    if (bytes.length > MESSAGE_BYTES) return undefined;
    if (!this.#current?.takesRuns) {
      this.retire();
      this.#current = this.#open(() => {
        this.#unsupportedUntil = performance.now() + WITHOUT_SESSIONS_MS;
      });
    }
    return this.#current.start(id, bytes);
  }

  retire(): void {
    this.#current?.retire();
  }
}
