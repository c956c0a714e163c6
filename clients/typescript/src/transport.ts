// Calls as sequences of messages, with cancellation, backpressure and retries.

import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import { metadataFor, openChannel } from "./channel.js";
import { CallError, IncompleteError, type StatusName } from "./errors.js";
import type { CallOptions, ClientOptions } from "./types.js";

const DEFAULT_RETRIES = 5;
const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 2000;

type Method<I extends DescMessage, O extends DescMessage> = DescMethod & { input: I; output: O };

export class Transport {
  readonly #address: string;
  readonly #retries: number;
  readonly #metadata: grpc.Metadata;
  readonly #channel: grpc.Client;
  readonly #calls = new Set<AbortController>();
  #closed = false;

  constructor(address: string, options: ClientOptions) {
    this.#address = address;
    this.#retries = options.retries ?? DEFAULT_RETRIES;
    this.#metadata = metadataFor(options.token);
    this.#channel = openChannel(address, options);
  }

  /** Closing a channel lets its calls go on, so they are cancelled first. */
  close(): void {
    this.#closed = true;
    for (const call of this.#calls) call.abort(closedError());
    this.#channel.close();
  }

  async unary<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageShape<I>,
    options: CallOptions,
  ): Promise<MessageShape<O>> {
    // On the wire, a unary call is a stream of one message.
    let response: MessageShape<O> | undefined;
    for await (const message of this.stream(method, request, options, new AbortController())) {
      response = message;
    }
    if (!response) throw new IncompleteError(`${this.#address} sent no response`);
    return response;
  }

  /** Aborting `call` cancels it. The caller's signal and `close` act through it. */
  async *stream<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageShape<I>,
    { signal, deadline }: CallOptions,
    call: AbortController,
  ): AsyncGenerator<MessageShape<O>> {
    if (this.#closed) throw closedError();
    signal?.throwIfAborted();
    const bytes = toBinary(method.input, request);
    const forward = () => call.abort(signal?.reason);
    // Many calls may share one signal, and Node warns of a leak from the eleventh.
    if (signal) setMaxListeners(0, signal);
    signal?.addEventListener("abort", forward);
    this.#calls.add(call);
    try {
      for (let retry = 0; ; retry++) {
        call.signal.throwIfAborted();
        const error = yield* this.#attempt(method, bytes, deadline, call.signal);
        if (!error) return;
        const transient = error.refused && error.status === "UNAVAILABLE";
        const pause = Math.min(FIRST_BACKOFF_MS * 2 ** retry, MAX_BACKOFF_MS) * jitter();
        const inTime = !deadline || Date.now() + pause < deadline.getTime();
        if (!(transient && inTime && retry < this.#retries)) throw error;
        // The next round throws the signal's own reason.
        await sleep(pause, undefined, { signal: call.signal }).catch(() => {});
      }
    } finally {
      this.#calls.delete(call);
      signal?.removeEventListener("abort", forward);
    }
  }

  /**
   * Reads by hand: iterating the gRPC stream would drop the messages that wait in it when an error
   * arrives, and would not cancel the call when the loop is left.
   */
  async *#attempt<O extends DescMessage>(
    method: Method<DescMessage, O>,
    request: Uint8Array,
    deadline: Date | undefined,
    signal: AbortSignal,
  ): AsyncGenerator<MessageShape<O>, CallError | undefined> {
    const stream = this.#channel.makeServerStreamRequest(
      `/${method.parent.typeName}/${method.name}`,
      (bytes: Uint8Array) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength),
      (bytes) => fromBinary(method.output, bytes),
      request,
      this.#metadata.clone(),
      deadline ? { deadline } : {},
    );
    let status: grpc.StatusObject | undefined;
    let received = false;
    let wake = () => {};
    const cancel = () => {
      if (!status) stream.cancel();
      wake();
    };
    stream.on("readable", () => wake());
    stream.on("error", () => {}); // The status event says the same.
    stream.on("status", (final: grpc.StatusObject) => {
      status = final;
      wake();
    });
    signal.addEventListener("abort", cancel);
    try {
      for (;;) {
        signal.throwIfAborted();
        const message = stream.read();
        if (message) {
          received = true;
          yield message;
        } else if (status) {
          return this.#errorOf(status, received);
        } else {
          await new Promise<void>((resolve) => {
            wake = resolve;
          });
        }
      }
    } finally {
      signal.removeEventListener("abort", cancel);
      cancel();
    }
  }

  #errorOf({ code, details, metadata }: grpc.StatusObject, received: boolean) {
    if (code === grpc.status.OK) return undefined;
    const name = (grpc.status[code] ?? "UNKNOWN") as StatusName;
    const refused = !received && metadata.get("blockhost-accepted").includes("false");
    const message = refused ? details : `the call to ${this.#address} failed: ${name}: ${details}`;
    return new CallError(name, message, refused);
  }
}

function jitter(): number {
  return 0.75 + Math.random() / 2;
}

function closedError(): CallError {
  return new CallError("CANCELLED", "the client is closed");
}
