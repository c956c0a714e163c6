import type { AnyOutput, Usage } from "./types.js";

/** Why a run failed. A code from a later host is reported as "INTERNAL". */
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
  | "INTERNAL";

/** A gRPC status. */
export type StatusName =
  | "OK"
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
export class BlockhostError extends Error {
  override name = "BlockhostError";
}

/** The host took the run, and the run failed. Branch on `code`, never on the message. */
export class RunError extends BlockhostError {
  override name = "RunError";
  readonly code: ErrorCode;
  readonly runId: string;
  /** The class name of the Python exception, or "". */
  readonly exceptionType: string;
  readonly violations: Violation[];
  /** The cause is transient. */
  readonly retryable: boolean;
  /** False promises that the block was not called, so that a retry has no side effect. */
  readonly blockStarted: boolean;
  readonly usage: Usage | undefined;
  /** What `run` or `runBatch` had collected. Empty from a stream, which has delivered it. */
  outputs: AnyOutput[] = [];

  constructor(
    code: ErrorCode,
    message: string,
    details: Partial<Omit<RunError, keyof Error | "code" | "outputs">> = {},
  ) {
    super(message);
    this.code = code;
    this.runId = details.runId ?? "";
    this.exceptionType = details.exceptionType ?? "";
    this.violations = details.violations ?? [];
    this.retryable = details.retryable ?? false;
    this.blockStarted = details.blockStarted ?? true;
    this.usage = details.usage;
  }
}

/** The host did not take the call, so nothing ran. */
export class RefusedError extends BlockhostError {
  override name = "RefusedError";

  constructor(
    readonly status: StatusName,
    message: string,
  ) {
    super(message);
  }
}

/**
 * The call ended without the host's verdict: no connection, a deadline, or a stream with no final
 * frame, whose status is "OK". The block may have run, so a retry may run it twice.
 */
export class OutcomeUnknownError extends BlockhostError {
  override name = "OutcomeUnknownError";

  constructor(
    readonly status: StatusName,
    message: string,
  ) {
    super(message);
  }
}

/** `startHost` got no ready host. The message ends with the last lines of the host's log. */
export class StartError extends BlockhostError {
  override name = "StartError";
}
