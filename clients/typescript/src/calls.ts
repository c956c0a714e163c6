// Reads one gRPC call, and turns its status into an error.

import { type DescMessage, type DescMethod, fromBinary } from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import { CallError, type StatusName } from "./errors.js";

export type Method<I extends DescMessage, O extends DescMessage> = DescMethod & {
  input: I;
  output: O;
};

/** The responses of one attempt, and then how it ended. Undefined stands for the status OK. */
export type Attempt<Response> = AsyncGenerator<Response, CallError | undefined>;

/** How a call ended. */
export interface Ending extends grpc.StatusObject {
  /** A server sent headers. */
  reached: boolean;
  /** A server sent a message. */
  received: boolean;
}

// These are gRPC's words for a call that it could not give to any connection.
const NO_CONNECTION = /^(round_robin: )?No connection established|^Name resolution failed/;

export function codec<O extends DescMessage>(method: Method<DescMessage, O>) {
  return [
    `/${method.parent.typeName}/${method.name}`,
    (bytes: Uint8Array) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength),
    (bytes: Buffer) => fromBinary(method.output, bytes),
  ] as const;
}

/**
 * Yields the messages of a call, and cancels it if the signal aborts or the loop is left.
 *
 * Iterating the gRPC stream would drop the messages that wait in it when an error arrives.
 */
export async function* readCall<Response>(
  stream: grpc.ClientReadableStream<Response>,
  signal: AbortSignal,
): AsyncGenerator<Response, Ending> {
  let status: grpc.StatusObject | undefined;
  let reached = false;
  let received = false;
  let wake = () => {};
  const cancel = () => {
    if (!status) stream.cancel();
    wake();
  };
  stream.on("readable", () => wake());
  stream.on("error", () => {}); // The status event says the same.
  stream.on("metadata", () => {
    reached = true;
  });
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
        return { ...status, reached, received };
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

/** Returns the error that an ending stands for, or undefined for the status OK. */
export function errorOf(address: string, ending: Ending): CallError | undefined {
  const { code, details, metadata, reached, received } = ending;
  if (code === grpc.status.OK) return undefined;
  const status = statusName(code);
  if (!received && metadata.get("blockhost-accepted").includes("false")) {
    return new CallError(status, details, true);
  }
  // A gateway can pass on the same words from a call of its own, but then it also sends headers.
  const silent = !reached && Object.keys(metadata.getMap()).length === 0;
  const notSent = silent && status === "UNAVAILABLE" && NO_CONNECTION.test(details);
  return failedCall(address, status, details, notSent);
}

export function failedCall(address: string, status: StatusName, details: string, notSent = false) {
  const message = `the call to ${address} failed: ${status}: ${details}`;
  return new CallError(status, message, false, notSent);
}

export function statusName(code: number): StatusName {
  return ((code && grpc.status[code]) || "UNKNOWN") as StatusName;
}
