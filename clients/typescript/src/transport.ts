// Calls as sequences of messages, with cancellation, backpressure and retries.

import { setMaxListeners } from "node:events";
import { type DescMessage, type MessageShape, toBinary } from "@bufbuild/protobuf";
import type * as grpc from "@grpc/grpc-js";
import { type Attempt, codec, errorOf, failedCall, type Method, readCall } from "./calls.js";
import { metadataFor, openChannel } from "./channel.js";
import { CallError, IncompleteError } from "./errors.js";
import * as wire from "./gen/blockhost/v1/blockhost_pb.js";
import { Pauses, wait } from "./pauses.js";
import { Session } from "./session.js";
import { NOT_CARRIED } from "./session-run.js";
import { Sessions } from "./sessions.js";
import type { CallOptions, ClientOptions, RunOptions } from "./types.js";

const rpc = wire.BlockService.method;

const DEFAULT_RETRIES = 5;
const DEFAULT_RESUME_FOR_MS = 60_000;

/** The options of a call that are not part of its request. */
export type Settings = Pick<RunOptions, "signal" | "deadline" | "traceparent">;

/** The requests of a call that sends many. */
interface Requests<Message> {
  messages(): AsyncIterable<Message>;
  /** Whether `messages` may be called again, to repeat a refused call. */
  repeatable: boolean;
}

export class Transport {
  readonly retries: number;
  readonly resumeForMs: number;
  readonly #address: string;
  readonly #metadata: grpc.Metadata;
  readonly #channel: grpc.Client;
  readonly #sessions: Sessions | undefined;
  readonly #calls = new Set<AbortController>();
  #closed = false;

  constructor(address: string, options: ClientOptions) {
    this.#address = address;
    this.retries = options.retries ?? DEFAULT_RETRIES;
    this.resumeForMs = options.resumeForMs ?? DEFAULT_RESUME_FOR_MS;
    if (!(this.resumeForMs >= 0)) throw new TypeError("resumeForMs must be 0 or more");
    this.#metadata = metadataFor(options.token);
    this.#channel = openChannel(address, options);
    const { multiplex, balance = false } = options;
    this.#sessions = multiplex ? new Sessions(this.#openSession.bind(this, balance)) : undefined;
  }

  /** Closing a channel lets its calls go on, so they are cancelled first. */
  close(): void {
    this.#closed = true;
    for (const call of this.#calls) call.abort(closedError());
    this.#sessions?.retire();
    this.#channel.close();
  }

  /** Lets the caller's signal and `close` abort a call, until the returned function is called. */
  register(call: AbortController, signal: AbortSignal | undefined): () => void {
    if (this.#closed) throw closedError();
    signal?.throwIfAborted();
    const forward = () => call.abort(signal?.reason);
    // Many calls may share one signal, and Node warns of a leak from the eleventh.
    if (signal) setMaxListeners(0, signal);
    signal?.addEventListener("abort", forward);
    this.#calls.add(call);
    return () => {
      this.#calls.delete(call);
      signal?.removeEventListener("abort", forward);
    };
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
      return this.#read(stream, call.signal);
    };
    return this.#only(this.#repeat(start, requests.repeatable ? this.retries : 0, options, call));
  }

  /** Aborting `call` cancels it. The caller's signal and `close` act through it. */
  stream<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageShape<I>,
    options: CallOptions,
    call: AbortController,
  ): AsyncGenerator<MessageShape<O>> {
    const start = () => this.attempt(method, request, options, call.signal);
    return this.#repeat(start, this.retries, options, call);
  }

  /** Makes a call once. */
  async *attempt<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageShape<I>,
    settings: Settings,
    signal: AbortSignal,
  ): Attempt<MessageShape<O>> {
    signal.throwIfAborted();
    const stream = this.#channel.makeServerStreamRequest(
      ...codec(method),
      toBinary(method.input, request),
      ...this.#settings(settings),
    );
    return yield* this.#read(stream, signal);
  }

  /** Makes a run once, on a session if it can. */
  async *attemptRun(
    request: wire.RunRequest,
    settings: Settings,
    signal: AbortSignal,
  ): Attempt<{ frames: wire.Frame[] }> {
    const overdue = () => failedCall(this.#address, "DEADLINE_EXCEEDED", "Deadline exceeded");
    for (;;) {
      signal.throwIfAborted();
      const run = this.#sessions?.start(request, settings.traceparent);
      if (!run) return yield* this.attempt(rpc.run, request, settings, signal);
      const end = yield* run.read(signal, settings.deadline, overdue);
      if (end !== NOT_CARRIED) return end;
    }
  }

  #openSession(balance: boolean, onUnsupported: () => void): Session {
    const call = this.#channel.makeBidiStreamRequest(...codec(rpc.session), ...this.#settings({}));
    return new Session(call, this.#address, balance, onUnsupported);
  }

  #settings({ deadline, traceparent }: Settings): [grpc.Metadata, grpc.CallOptions] {
    const metadata = this.#metadata.clone();
    if (traceparent) metadata.set("traceparent", traceparent);
    return [metadata, deadline ? { deadline } : {}];
  }

  async #only<Response>(responses: AsyncIterable<Response>): Promise<Response> {
    let response: Response | undefined;
    for await (const message of responses) response = message;
    if (!response) throw new IncompleteError(`${this.#address} sent no response`);
    return response;
  }

  async *#read<Response>(
    stream: grpc.ClientReadableStream<Response>,
    signal: AbortSignal,
  ): Attempt<Response> {
    return errorOf(this.#address, yield* readCall(stream, signal));
  }

  /** Makes a call, and repeats it while the host refuses it for the moment. */
  async *#repeat<Response>(
    start: () => Attempt<Response>,
    retries: number,
    { signal, deadline }: CallOptions,
    call: AbortController,
  ): AsyncGenerator<Response> {
    const release = this.register(call, signal);
    const pauses = new Pauses(retries, deadline);
    try {
      for (;;) {
        call.signal.throwIfAborted();
        const error = yield* start();
        if (!error) return;
        await wait(pauses.afterRefusal(error), call.signal);
      }
    } finally {
      release();
    }
  }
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

function closedError(): CallError {
  return new CallError("CANCELLED", "the client is closed");
}
