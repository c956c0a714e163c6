import type { AnyOutput, Usage } from "./types.js";
export type ErrorCode = "INVALID_INPUT" | "SCHEMA_MISMATCH" | "BLOCK_DISABLED" | "APPROVAL_REQUIRED" | "CREDENTIAL_NOT_FOUND" | "CREDENTIAL_REJECTED" | "CREDENTIAL_EXPIRED" | "CREDENTIAL_UNAVAILABLE" | "BLOCK_FAILED" | "BLOCK_EXCEPTION" | "INVALID_OUTPUT" | "TIMEOUT" | "RESOURCE_LIMIT" | "WORKER_LOST" | "SHUTTING_DOWN" | "INTERNAL";
export type StatusName = "CANCELLED" | "UNKNOWN" | "INVALID_ARGUMENT" | "DEADLINE_EXCEEDED" | "NOT_FOUND" | "ALREADY_EXISTS" | "PERMISSION_DENIED" | "RESOURCE_EXHAUSTED" | "FAILED_PRECONDITION" | "ABORTED" | "OUT_OF_RANGE" | "UNIMPLEMENTED" | "INTERNAL" | "UNAVAILABLE" | "DATA_LOSS" | "UNAUTHENTICATED";
export interface Violation {
    path: string;
    message: string;
}
export declare class ClientError extends Error {
    name: string;
    outputs: AnyOutput[];
}
export declare class RunError extends ClientError {
    name: string;
    readonly code: ErrorCode;
    readonly runId: string;
    readonly exceptionType: string;
    readonly violations: Violation[];
    readonly retryable: boolean;
    readonly blockStarted: boolean;
    readonly usage: Usage;
    constructor(details: Omit<RunError, "name" | "outputs">);
}
export declare class CallError extends ClientError {
    readonly status: StatusName;
    readonly refused: boolean;
    name: string;
    constructor(status: StatusName, message: string, refused?: boolean);
}
export declare class IncompleteError extends ClientError {
    name: string;
}
export declare class StartError extends ClientError {
    name: string;
}
