import type { RunError } from "./errors.js";
import type { Block, LoadFailure } from "./gen/blockhost/v1/blockhost_pb.js";
import type { JsonValue } from "./json.js";
export interface ClientOptions {
    token?: string | undefined;
    tls?: boolean | TlsOptions | undefined;
    retries?: number | undefined;
    channelOptions?: Readonly<Record<string, string | number>> | undefined;
}
export interface TlsOptions {
    ca?: string | Uint8Array | undefined;
    cert?: string | Uint8Array | undefined;
    key?: string | Uint8Array | undefined;
    serverName?: string | undefined;
}
export interface CallOptions {
    signal?: AbortSignal | undefined;
    deadline?: Date | undefined;
}
export interface ListBlocksOptions extends CallOptions {
    category?: string | undefined;
    query?: string | undefined;
    pageSize?: number | undefined;
}
export interface ListCredentialsOptions extends CallOptions {
    block?: string | undefined;
    pageSize?: number | undefined;
}
export interface Catalog {
    blocks: Block[];
    loadFailures: LoadFailure[];
}
export interface RunContext {
    graphId?: string;
    graphVersion?: number;
    nodeId?: string;
    graphExecId?: string;
    nodeExecId?: string;
    userId?: string;
    userTimezone?: string;
}
export type LogLevel = "debug" | "info" | "warning" | "error";
export interface RunInfo {
    runId: string;
    blockId: string;
    index: number;
}
export interface Log {
    level: LogLevel;
    message: string;
    time: Date;
}
export interface RunOptions extends CallOptions {
    credentials?: Readonly<Record<string, string>> | undefined;
    context?: RunContext | undefined;
    timeoutMs?: number | undefined;
    approved?: boolean | undefined;
    validateOnly?: boolean | undefined;
    schemaDigest?: string | undefined;
    logLevel?: LogLevel | undefined;
    heartbeatIntervalMs?: number | undefined;
    onStarted?: ((run: RunInfo) => unknown) | undefined;
    onLog?: ((log: Log, run: RunInfo) => unknown) | undefined;
    onHeartbeat?: ((run: RunInfo) => unknown) | undefined;
}
export interface BatchOptions extends RunOptions {
    concurrency?: number | undefined;
}
export interface Output<Name extends string = string, Value = JsonValue> {
    name: Name;
    value: Value;
    json: string;
    redacted: boolean;
}
export type AnyOutput = Output<string, unknown>;
export interface Usage {
    wallTimeMs: number;
    outputCount: number;
    credits: number;
    inputTokenCount: number;
    outputTokenCount: number;
    cacheReadTokenCount: number;
    cacheCreationTokenCount: number;
    providerCost: number | undefined;
    providerCostType: string;
}
export interface RunResult<O extends AnyOutput = Output> {
    runId: string;
    outputs: O[];
    pins: {
        [Pin in O as Pin["name"]]?: Pin["value"][];
    };
    usage: Usage;
}
export interface RunStream<O extends AnyOutput = Output> extends AsyncIterable<O> {
    readonly runId: string | undefined;
    readonly usage: Usage | undefined;
}
export interface BatchResult<O extends AnyOutput = Output> extends RunResult<O> {
    index: number;
    error: RunError | undefined;
}
