import type { GenEnum, GenFile, GenMessage, GenService } from "@bufbuild/protobuf/codegenv2";
import type { Duration, Timestamp } from "@bufbuild/protobuf/wkt";
import type { Message } from "@bufbuild/protobuf";
export declare const file_blockhost_v1_blockhost: GenFile;
export type ListBlocksRequest = Message<"blockhost.v1.ListBlocksRequest"> & {
    pageSize: number;
    pageToken: string;
    category: string;
    query: string;
};
export declare const ListBlocksRequestSchema: GenMessage<ListBlocksRequest>;
export type ListBlocksResponse = Message<"blockhost.v1.ListBlocksResponse"> & {
    blocks: Block[];
    nextPageToken: string;
    loadFailures: LoadFailure[];
};
export declare const ListBlocksResponseSchema: GenMessage<ListBlocksResponse>;
export type LoadFailure = Message<"blockhost.v1.LoadFailure"> & {
    path: string;
    line: number;
    block: string;
    message: string;
};
export declare const LoadFailureSchema: GenMessage<LoadFailure>;
export type GetBlockRequest = Message<"blockhost.v1.GetBlockRequest"> & {
    block: string;
};
export declare const GetBlockRequestSchema: GenMessage<GetBlockRequest>;
export type GetBlockResponse = Message<"blockhost.v1.GetBlockResponse"> & {
    block?: Block | undefined;
};
export declare const GetBlockResponseSchema: GenMessage<GetBlockResponse>;
export type Block = Message<"blockhost.v1.Block"> & {
    id: string;
    name: string;
    description: string;
    categories: string[];
    blockType: string;
    inputSchemaJson: string;
    outputSchemaJson: string;
    schemaDigest: string;
    credentialFields: CredentialField[];
    costs: Cost[];
    contributors: string[];
    staticOutput: boolean;
    isSensitiveAction: boolean;
    disabled: boolean;
};
export declare const BlockSchema: GenMessage<Block>;
export type CredentialField = Message<"blockhost.v1.CredentialField"> & {
    name: string;
    providers: string[];
    types: string[];
    scopes: string[];
    required: boolean;
    discriminator: string;
    discriminatorMapping: {
        [key: string]: string;
    };
    inputField: string;
};
export declare const CredentialFieldSchema: GenMessage<CredentialField>;
export type Cost = Message<"blockhost.v1.Cost"> & {
    amount: bigint;
    type: string;
    filterJson: string;
    divisor: bigint;
};
export declare const CostSchema: GenMessage<Cost>;
export type RunRequest = Message<"blockhost.v1.RunRequest"> & {
    block: string;
    inputJson: string;
    credentials: {
        [key: string]: string;
    };
    context?: RunContext | undefined;
    timeout?: Duration | undefined;
    approved: boolean;
    validateOnly: boolean;
    schemaDigest: string;
    logLevel: LogLevel;
    heartbeatInterval?: Duration | undefined;
};
export declare const RunRequestSchema: GenMessage<RunRequest>;
export type RunContext = Message<"blockhost.v1.RunContext"> & {
    graphId: string;
    graphVersion: number;
    nodeId: string;
    graphExecId: string;
    nodeExecId: string;
    userId: string;
    userTimezone: string;
};
export declare const RunContextSchema: GenMessage<RunContext>;
export type RunResponse = Message<"blockhost.v1.RunResponse"> & {
    frames: Frame[];
};
export declare const RunResponseSchema: GenMessage<RunResponse>;
export type RunBatchRequest = Message<"blockhost.v1.RunBatchRequest"> & {
    run?: RunRequest | undefined;
    inputsJson: string[];
    concurrency: number;
};
export declare const RunBatchRequestSchema: GenMessage<RunBatchRequest>;
export type RunBatchResponse = Message<"blockhost.v1.RunBatchResponse"> & {
    items: BatchItem[];
};
export declare const RunBatchResponseSchema: GenMessage<RunBatchResponse>;
export type BatchItem = Message<"blockhost.v1.BatchItem"> & {
    index: number;
    frames: Frame[];
};
export declare const BatchItemSchema: GenMessage<BatchItem>;
export type Frame = Message<"blockhost.v1.Frame"> & {
    kind: {
        value: StartedFrame;
        case: "started";
    } | {
        value: OutputFrame;
        case: "output";
    } | {
        value: LogFrame;
        case: "log";
    } | {
        value: HeartbeatFrame;
        case: "heartbeat";
    } | {
        value: ErrorFrame;
        case: "error";
    } | {
        value: DoneFrame;
        case: "done";
    } | {
        case: undefined;
        value?: undefined;
    };
};
export declare const FrameSchema: GenMessage<Frame>;
export type StartedFrame = Message<"blockhost.v1.StartedFrame"> & {
    runId: string;
    blockId: string;
};
export declare const StartedFrameSchema: GenMessage<StartedFrame>;
export type OutputFrame = Message<"blockhost.v1.OutputFrame"> & {
    name: string;
    valueJson: string;
    partial: boolean;
    redacted: boolean;
};
export declare const OutputFrameSchema: GenMessage<OutputFrame>;
export type LogFrame = Message<"blockhost.v1.LogFrame"> & {
    level: LogLevel;
    message: string;
    time?: Timestamp | undefined;
};
export declare const LogFrameSchema: GenMessage<LogFrame>;
export type HeartbeatFrame = Message<"blockhost.v1.HeartbeatFrame"> & {};
export declare const HeartbeatFrameSchema: GenMessage<HeartbeatFrame>;
export type ErrorFrame = Message<"blockhost.v1.ErrorFrame"> & {
    code: ErrorCode;
    message: string;
    exceptionType: string;
    violations: Violation[];
    retryable: boolean;
    blockStarted: boolean;
    usage?: Usage | undefined;
};
export declare const ErrorFrameSchema: GenMessage<ErrorFrame>;
export type Violation = Message<"blockhost.v1.Violation"> & {
    path: string;
    message: string;
};
export declare const ViolationSchema: GenMessage<Violation>;
export type DoneFrame = Message<"blockhost.v1.DoneFrame"> & {
    usage?: Usage | undefined;
};
export declare const DoneFrameSchema: GenMessage<DoneFrame>;
export type Usage = Message<"blockhost.v1.Usage"> & {
    wallTime?: Duration | undefined;
    outputCount: bigint;
    credits: bigint;
    inputTokenCount: bigint;
    outputTokenCount: bigint;
    cacheReadTokenCount: bigint;
    cacheCreationTokenCount: bigint;
    providerCost?: number | undefined;
    providerCostType: string;
};
export declare const UsageSchema: GenMessage<Usage>;
export type ListCredentialsRequest = Message<"blockhost.v1.ListCredentialsRequest"> & {
    pageSize: number;
    pageToken: string;
    block: string;
};
export declare const ListCredentialsRequestSchema: GenMessage<ListCredentialsRequest>;
export type ListCredentialsResponse = Message<"blockhost.v1.ListCredentialsResponse"> & {
    credentials: CredentialInfo[];
    nextPageToken: string;
};
export declare const ListCredentialsResponseSchema: GenMessage<ListCredentialsResponse>;
export type CredentialInfo = Message<"blockhost.v1.CredentialInfo"> & {
    id: string;
    provider: string;
    type: string;
    title: string;
    scopes: string[];
};
export declare const CredentialInfoSchema: GenMessage<CredentialInfo>;
export declare enum LogLevel {
    UNSPECIFIED = 0,
    DEBUG = 1,
    INFO = 2,
    WARNING = 3,
    ERROR = 4
}
export declare const LogLevelSchema: GenEnum<LogLevel>;
export declare enum ErrorCode {
    UNSPECIFIED = 0,
    INVALID_INPUT = 1,
    SCHEMA_MISMATCH = 2,
    BLOCK_DISABLED = 3,
    APPROVAL_REQUIRED = 4,
    CREDENTIAL_NOT_FOUND = 5,
    CREDENTIAL_REJECTED = 6,
    CREDENTIAL_EXPIRED = 7,
    CREDENTIAL_UNAVAILABLE = 8,
    BLOCK_FAILED = 9,
    BLOCK_EXCEPTION = 10,
    INVALID_OUTPUT = 11,
    TIMEOUT = 12,
    RESOURCE_LIMIT = 13,
    WORKER_LOST = 14,
    SHUTTING_DOWN = 15,
    INTERNAL = 16
}
export declare const ErrorCodeSchema: GenEnum<ErrorCode>;
export declare const BlockService: GenService<{
    listBlocks: {
        methodKind: "unary";
        input: typeof ListBlocksRequestSchema;
        output: typeof ListBlocksResponseSchema;
    };
    getBlock: {
        methodKind: "unary";
        input: typeof GetBlockRequestSchema;
        output: typeof GetBlockResponseSchema;
    };
    run: {
        methodKind: "server_streaming";
        input: typeof RunRequestSchema;
        output: typeof RunResponseSchema;
    };
    runBatch: {
        methodKind: "server_streaming";
        input: typeof RunBatchRequestSchema;
        output: typeof RunBatchResponseSchema;
    };
    listCredentials: {
        methodKind: "unary";
        input: typeof ListCredentialsRequestSchema;
        output: typeof ListCredentialsResponseSchema;
    };
}>;
