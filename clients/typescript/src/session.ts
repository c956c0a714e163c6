// One Session call, which carries many runs. The proto describes the protocol, at `rpc Session`.

import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import { type Ending, errorOf, failedCall, readCall, statusName } from "./calls.js";
import { CallError } from "./errors.js";
import * as wire from "./gen/blockhost/v1/blockhost_pb.js";
import { type Carrier, NOT_CARRIED, type RunEnd, SessionRun } from "./session-run.js";

/** A larger message would hold up other runs, and one past the host's limit would end them all. */
export const MESSAGE_BYTES = 2 ** 20;

// An open call keeps a Node process alive, so a session without runs is soon closed.
const IDLE_MS = 100;
// How long the host then has to end the call, before the client cancels it.
const FAREWELL_MS = 1000;
// A session stays with one replica, so a client that balances gives each only a few runs.
const BALANCED_RUNS = 16;
const BALANCED_MS = 100;

export type SessionCall = grpc.ClientDuplexStream<Uint8Array, wire.SessionResponse>;

/** Encodes a request of one command. Such requests, end to end, are a request of all of them. */
export function encode(command: MessageInitShape<typeof wire.SessionCommandSchema>): Uint8Array {
  const request = create(wire.SessionRequestSchema, { commands: [command] });
  return toBinary(wire.SessionRequestSchema, request);
}

export class Session implements Carrier {
  readonly #call: SessionCall;
  readonly #address: string;
  readonly #balance: boolean;
  readonly #onUnsupported: () => void;
  readonly #openedAt = performance.now();
  readonly #runs = new Map<bigint, SessionRun>();
  readonly #queue: { bytes: Uint8Array; starts?: SessionRun }[] = [];
  #phase: "open" | "retired" | "ended" = "open";
  #started = 0;
  #writing = false;
  #timer: NodeJS.Timeout | undefined;

  /** Calls `onUnsupported` if the host answers that it has no sessions. */
  constructor(call: SessionCall, address: string, balance: boolean, onUnsupported: () => void) {
    this.#call = call;
    this.#address = address;
    this.#balance = balance;
    this.#onUnsupported = onUnsupported;
    void this.#read();
  }

  get takesRuns(): boolean {
    if (this.#phase !== "open") return false;
    if (!this.#balance) return true;
    return this.#started < BALANCED_RUNS && performance.now() - this.#openedAt <= BALANCED_MS;
  }

  /** Queues the encoded start of a run. */
  start(id: bigint, bytes: Uint8Array): SessionRun {
    clearTimeout(this.#timer);
    const run = new SessionRun(id, this);
    this.#runs.set(id, run);
    this.#started++;
    this.#queue.push({ bytes, starts: run });
    this.#writeSoon();
    return run;
  }

  credit({ id }: SessionRun, bytes: number): void {
    this.#queue.push({ bytes: encode({ id, kind: { case: "credit", value: bytes } }) });
    this.#writeSoon();
  }

  cancel(run: SessionRun): void {
    if (run.sent) {
      this.#queue.push({ bytes: encode({ id: run.id, kind: { case: "cancel", value: true } }) });
      this.#writeSoon();
    }
    this.#forget(run);
  }

  /** Takes no more runs, and ends the call after those that it has. */
  retire(): void {
    if (this.#phase !== "open") return;
    this.#phase = "retired";
    this.#closeIfIdle();
  }

  #forget(run: SessionRun): void {
    this.#runs.delete(run.id);
    this.#closeIfIdle();
  }

  #closeIfIdle(): void {
    if (this.#runs.size > 0) return;
    clearTimeout(this.#timer);
    if (this.#phase === "open") {
      this.#timer = setTimeout(() => this.retire(), IDLE_MS);
    } else {
      // Node closes a stream as it cancels it, and a close alone tells the host to finish its runs.
      // So the `cancel` commands go first, and the call is cancelled only as a last resort.
      this.#writeSoon();
      this.#timer = setTimeout(() => this.#call.cancel(), FAREWELL_MS);
    }
  }

  /** Lets this turn of the event loop finish first, so that its commands share one message. */
  #writeSoon(): void {
    if (this.#writing) return;
    this.#writing = true;
    setImmediate(() => this.#write());
  }

  #write(): void {
    if (this.#phase === "ended") return;
    const message = this.#nextMessage();
    if (message.length > 0) this.#call.write(message, () => setImmediate(() => this.#write()));
    else if (this.#phase === "retired" && this.#runs.size === 0) this.#call.end();
    else this.#writing = false;
  }

  #nextMessage(): Uint8Array {
    const parts: Uint8Array[] = [];
    let size = 0;
    let taken = 0;
    for (const { bytes, starts } of this.#queue) {
      if (size >= MESSAGE_BYTES) break;
      taken++;
      if (starts && !this.#runs.has(starts.id)) continue; // It was cancelled while it waited here.
      if (starts) starts.sent = true;
      parts.push(bytes);
      size += bytes.length;
    }
    this.#queue.splice(0, taken);
    return Buffer.concat(parts, size);
  }

  async #read(): Promise<void> {
    const responses = readCall(this.#call, new AbortController().signal);
    for (;;) {
      const { done, value } = await responses.next();
      if (done) return this.#end(value);
      if (value.closing) this.retire();
      for (const event of value.events) this.#receive(event);
    }
  }

  #receive(event: wire.SessionEvent): void {
    const run = this.#runs.get(event.id);
    if (!run) return;
    const last = event.frames.at(-1)?.kind.case;
    if (event.frames.length > 0) run.add(event);
    if (last === "done" || last === "error") run.close(undefined);
    else if (event.refusal) run.close(this.#refusalOf(run, event.refusal));
    else return;
    this.#forget(run);
  }

  #refusalOf(run: SessionRun, { status: code, message }: wire.SessionRefusal): CallError {
    const status = statusName(code);
    // The next attempt should reach another replica.
    if (this.#balance && status === "UNAVAILABLE") this.retire();
    if (run.answered) return failedCall(this.#address, status, message);
    return new CallError(status, message, true);
  }

  #end(ending: Ending): void {
    this.#phase = "ended";
    clearTimeout(this.#timer);
    if (isUnsupported(ending)) this.#onUnsupported();
    for (const run of this.#runs.values()) run.close(this.#endOf(run, ending));
    this.#runs.clear();
    this.#queue.length = 0;
  }

  #endOf(run: SessionRun, ending: Ending): RunEnd {
    if (isUnsupported(ending) || (ending.received && !run.sent)) return NOT_CARRIED;
    if (ending.code === grpc.status.OK && !run.answered) {
      return new CallError("UNAVAILABLE", "the host ended the session", true);
    }
    return errorOf(this.#address, { ...ending, received: run.answered });
  }
}

function isUnsupported({ code, received }: Ending): boolean {
  return code === grpc.status.UNIMPLEMENTED && !received;
}
