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

/** The requests of a call that sends many. */
interface Requests<Message> {
  messages(): AsyncIterable<Message>;
  /** Whether `messages` may be called again, to repeat a refused call. */
  repeatable: boolean;
}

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
    return this.#only(this.stream(method, request, options, new AbortController()));
  }

  /** Sends many requests for one response. If they fail, it cancels the call and throws. */
  async upload<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    requests: Requests<MessageShape<I>>,
    options: CallOptions,
  ): Promise<MessageShape<O>> {
    const call = new AbortController();
    const start = () => {
      const stream = this.#channel.makeBidiStreamRequest(
        ...codec(method),
        ...this.#settings(options),
      );
      send(stream, method.input, requests.messages(), call);
      return stream;
    };
    return this.#only(this.#call(start, requests.repeatable ? this.#retries : 0, options, call));
  }

  /** Aborting `call` cancels it. The caller's signal and `close` act through it. */
  async *stream<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageShape<I>,
    options: CallOptions,
    call: AbortController,
  ): AsyncGenerator<MessageShape<O>> {
    const bytes = toBinary(method.input, request);
    const start = () =>
      this.#channel.makeServerStreamRequest(...codec(method), bytes, ...this.#settings(options));
    yield* this.#call(start, this.#retries, options, call);
  }

  #settings({ deadline }: CallOptions): [grpc.Metadata, grpc.CallOptions] {
    return [this.#metadata.clone(), deadline ? { deadline } : {}];
  }

  async #only<Response>(responses: AsyncIterable<Response>): Promise<Response> {
    let response: Response | undefined;
    for await (const message of responses) response = message;
    if (!response) throw new IncompleteError(`${this.#address} sent no response`);
    return response;
  }

  async *#call<Response>(
    start: () => grpc.ClientReadableStream<Response>,
    retries: number,
    { signal, deadline }: CallOptions,
    call: AbortController,
  ): AsyncGenerator<Response> {
    if (this.#closed) throw closedError();
    signal?.throwIfAborted();
    const forward = () => call.abort(signal?.reason);
    // Many calls may share one signal, and Node warns of a leak from the eleventh.
    if (signal) setMaxListeners(0, signal);
    signal?.addEventListener("abort", forward);
    this.#calls.add(call);
    try {
      for (let retry = 0; ; retry++) {
        call.signal.throwIfAborted();
        const error = yield* this.#attempt(start(), call.signal);
        if (!error) return;
        const transient = error.refused && error.status === "UNAVAILABLE";
        const pause = Math.min(FIRST_BACKOFF_MS * 2 ** retry, MAX_BACKOFF_MS) * jitter();
        const inTime = !deadline || Date.now() + pause < deadline.getTime();
        if (!(transient && inTime && retry < retries)) throw error;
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
  async *#attempt<Response>(
    stream: grpc.ClientReadableStream<Response>,
    signal: AbortSignal,
  ): AsyncGenerator<Response, CallError | undefined> {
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

function codec<O extends DescMessage>(method: Method<DescMessage, O>) {
  return [
    `/${method.parent.typeName}/${method.name}`,
    (bytes: Uint8Array) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength),
    (bytes: Buffer) => fromBinary(method.output, bytes),
  ] as const;
}

/** Writes each message when the one before it has left, and stops if the call ends first. */
async function send<I extends DescMessage>(
  stream: grpc.ClientWritableStream<Uint8Array>,
  schema: I,
  messages: AsyncIterable<MessageShape<I>>,
  call: AbortController,
): Promise<void> {
  let ended = false;
  let wake = () => {};
  stream.on("status", () => {
    ended = true;
    wake();
  });
  try {
    for await (const message of messages) {
      if (ended || call.signal.aborted) return;
      await new Promise<void>((resolve) => {
        wake = resolve;
        stream.write(toBinary(schema, message), () => resolve());
      });
      if (ended) return;
    }
    if (!ended && !call.signal.aborted) stream.end();
  } catch (error) {
    if (!ended) call.abort(error);
  }
}

function jitter(): number {
  return 0.75 + Math.random() / 2;
}

function closedError(): CallError {
  return new CallError("CANCELLED", "the client is closed");
}
