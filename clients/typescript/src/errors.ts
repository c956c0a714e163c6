import type { AnyOutput, Usage } from "./types.js";

/** Why a run failed. A code that a newer host has added is reported as "INTERNAL". */
export type ErrorCode =
  | "INVALID_INPUT"
  | "SCHEMA_MISMATCH"
  | "BLOCK_DISABLED"
  | "APPROVAL_REQUIRED"
  | "CREDENTIAL_NOT_FOUND"
  | "CREDENTIAL_REJECTED"
  | "CREDENTIAL_EXPIRED"
  | "CREDENTIAL_UNAVAILABLE"
  | "BLOCK_FAILED"
  | "BLOCK_EXCEPTION"
  | "INVALID_OUTPUT"
  | "TIMEOUT"
  | "RESOURCE_LIMIT"
  | "WORKER_LOST"
  | "SHUTTING_DOWN"
  | "INTERNAL"
  | "HOST_LOST"
  | "CANCELLED";

/** A gRPC status. */
export type StatusName =
  | "CANCELLED"
  | "UNKNOWN"
  | "INVALID_ARGUMENT"
  | "DEADLINE_EXCEEDED"
  | "NOT_FOUND"
  | "ALREADY_EXISTS"
  | "PERMISSION_DENIED"
  | "RESOURCE_EXHAUSTED"
  | "FAILED_PRECONDITION"
  | "ABORTED"
  | "OUT_OF_RANGE"
  | "UNIMPLEMENTED"
  | "INTERNAL"
  | "UNAVAILABLE"
  | "DATA_LOSS"
  | "UNAUTHENTICATED";

/** One thing wrong with an input or an output. */
export interface Violation {
  /** A JSON Pointer, such as "/rows/0/name". */
  path: string;
  message: string;
}

/** The root of this package's errors. */
export class ClientError extends Error {
  override name = "ClientError";
  /** What `run`, or an item of `batch`, had collected when it failed. Those values stay valid. */
  outputs: AnyOutput[] = [];
}

/** The host accepted the run, and the run failed. Branch on `code`, never on the message. */
export class RunError extends ClientError {
  override name = "RunError";
  readonly code: ErrorCode;
  readonly runId: string;
  /** The class name of the Python exception, or "". */
  readonly exceptionType: string;
  readonly violations: Violation[];
  /** The cause is transient. */
  readonly retryable: boolean;
  /** How long to wait before a retry, if the cause said so. */
  readonly retryAfterMs?: number | undefined;
  /** False promises that the block did not start, so a retry has no side effect. */
  readonly blockStarted: boolean;
  readonly usage: Usage;

  constructor(details: Omit<RunError, "name" | "outputs">) {
    super(details.message);
    this.code = details.code;
    this.runId = details.runId;
    this.exceptionType = details.exceptionType;
    this.violations = details.violations;
    this.retryable = details.retryable;
    this.retryAfterMs = details.retryAfterMs;
    this.blockStarted = details.blockStarted;
    this.usage = details.usage;
  }
}

/** The call ended with a gRPC status. */
export class CallError extends ClientError {
  override name = "CallError";

  /**
   * If neither flag is set, the outcome is unknown, and a retry without an idempotency key may run
   * the block twice.
   *
   * @param refused The host did not accept the call, so nothing ran.
   * @param notSent No host was reached, so nothing ran.
   */
  constructor(
    readonly status: StatusName,
    message: string,
    readonly refused = false,
    readonly notSent = false,
  ) {
    super(message);
  }
}

/** Returns the error for a keyed run that the client has seen, and that the host no longer has. */
export function forgotten(): CallError {
  return new CallError(
    "DATA_LOSS",
    "the connection was lost, and the host no longer has the run, so its outcome is unknown;" +
      " a host keeps its runs across restarts and replicas only with --state",
  );
}

/** The stream ended without a final frame, so the outcome is unknown. */
export class IncompleteError extends ClientError {
  override name = "IncompleteError";
}

/** `startHost` got no ready host. The message ends with the last lines of the host's log. */
export class StartError extends ClientError {
  override name = "StartError";
}
