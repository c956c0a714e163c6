/// <reference lib="esnext.disposable" preserve="true" />

import type { RunError } from "./errors.js";
import type { Block, LoadFailure } from "./gen/blockhost/v1/blockhost_pb.js";
import type { JsonValue } from "./json.js";

export interface ClientOptions {
  /** Sent with each call as a bearer token. Surrounding white space is dropped. */
  token?: string | undefined;
  /** `true` trusts Node's own certificate authorities. Without it the connection is plain. */
  tls?: boolean | TlsOptions | undefined;
  /** How often to repeat a call that a busy or draining host refused. Default 5. */
  retries?: number | undefined;
  /**
   * Carries single runs on a shared session, which costs much less than a call for each. A session
   * closes 100 ms after its last run, so that it does not keep the process alive.
   */
  multiplex?: boolean | undefined;
  /** Sends calls to each address of the host's name in turn. */
  balance?: boolean | undefined;
  /**
   * "none" (the default), a URL such as "http://proxy:3128", or "environment". The last means
   * `https_proxy` or `HTTPS_PROXY`, except for loopback and the hosts in `no_proxy` or `NO_PROXY`.
   */
  proxy?: string | undefined;
  /** How often to ping a connection that has a call, to notice a frozen host. Default 60,000. */
  keepaliveMs?: number | undefined;
  /** How long to try to resume a keyed run after a lost connection. Default 60,000; 0 is never. */
  resumeForMs?: number | undefined;
  /** Options for the `@grpc/grpc-js` channel. They win over this client's own. */
  channelOptions?: Readonly<Record<string, string | number>> | undefined;
}

/** Certificates and keys are PEM contents, as for `node:tls`, and not file names. */
export interface TlsOptions {
  /** The authorities to trust instead of Node's own. */
  ca?: string | Uint8Array | undefined;
  /** The client's certificate chain, for mutual TLS. */
  cert?: string | Uint8Array | undefined;
  /** The private key of `cert`. */
  key?: string | Uint8Array | undefined;
  /** The name to expect in the host's certificate, if it is not the one in the address. */
  serverName?: string | undefined;
}

export interface CallOptions {
  /** Cancels the call, and its run unless that has a key. The call throws the signal's reason. */
  signal?: AbortSignal | undefined;
  /** The gRPC deadline, retries included. It leaves a run's outcome unknown: prefer `timeoutMs`. */
  deadline?: Date | undefined;
}

export interface ListBlocksOptions extends CallOptions {
  /** Keeps the blocks of this category, such as "TEXT". */
  category?: string | undefined;
  /** Keeps the blocks whose name or description contains each of these words. */
  query?: string | undefined;
  /** How many to fetch with each call. All pages are fetched either way. */
  pageSize?: number | undefined;
}

export interface ListCredentialsOptions extends CallOptions {
  /** Keeps the credentials that this block could be given. */
  block?: string | undefined;
  /** Keeps the credentials that this user owns, and those without an owner. */
  userId?: string | undefined;
  /** How many to fetch with each call. All pages are fetched either way. */
  pageSize?: number | undefined;
}

/** A credential to store on the host. */
export interface Credential {
  /** The value to use in a run's `credentials`. */
  id: string;
  /** Such as "github". */
  provider: string;
  /** "api_key", "oauth2", "user_password" or "host_scoped". */
  type: string;
  /** The fields of that type, such as `{ api_key: "..." }`. */
  fields: object;
  /** For a person. */
  title?: string | undefined;
  /** If set, it serves only runs whose context has this `userId`. */
  owner?: string | undefined;
  /** The ids or names of the blocks that may use it. By default all may. */
  allowedBlocks?: readonly string[] | undefined;
}

/** A credential that is sent with a run and never stored, with the fields of its type. */
export interface InlineCredential {
  provider: string;
  type: string;
  [field: string]: unknown;
}

export interface Catalog {
  /** In order of name. */
  blocks: Block[];
  /** The files and blocks that the host could not load. */
  loadFailures: LoadFailure[];
}

/** Your own ids for a run. The host generates the ids that are missing. */
export interface RunContext {
  graphId?: string;
  graphVersion?: number;
  nodeId?: string;
  graphExecId?: string;
  /** Keep it the same across your own retries, so that a block can recognise them. */
  nodeExecId?: string;
  userId?: string;
  /** An IANA name such as "Europe/Berlin". */
  userTimezone?: string;
}

export type LogLevel = "debug" | "info" | "warning" | "error";

/** The run that a callback is about. */
export interface RunInfo {
  /** The host's log lines for this run carry it. */
  runId: string;
  blockId: string;
  /** The position of the input in its batch; 0 for a single run. */
  index: number;
  /** An earlier call with the same idempotency key began the run. */
  attached?: boolean | undefined;
}

/** A line that the block logged or printed. */
export interface Log {
  level: LogLevel;
  message: string;
  time: Date;
}

/**
 * Callbacks are called in the order of the stream, while you read it. A promise that one returns
 * is awaited. If one fails, the call is cancelled and throws that error.
 */
export interface RunOptions extends CallOptions {
  /** Maps the name of a credential field to the id of a stored credential. */
  credentials?: Readonly<Record<string, string>> | undefined;
  /** Maps the name of a credential field to the credential itself. It needs TLS or a local host. */
  inlineCredentials?: Readonly<Record<string, InlineCredential>> | undefined;
  /**
   * Runs the block at most once for this key. The run outlives the call, and the client resumes it
   * after a lost connection. In a batch, item N has the key `KEY/N`.
   */
  idempotencyKey?: string | undefined;
  /** Leaves out this many outputs from the start of a single run that has a key. */
  skipOutputs?: number | bigint | undefined;
  /** The W3C trace context of the parent of the run's span. */
  traceparent?: string | undefined;
  context?: RunContext | undefined;
  /** Ends the run with the code `TIMEOUT`. In a batch it applies to each item. */
  timeoutMs?: number | undefined;
  /** Lets a sensitive action go ahead. */
  approved?: boolean | undefined;
  /** Checks the input and the credentials, and does not run the block. */
  validateOnly?: boolean | undefined;
  /** Ends the run with the code `SCHEMA_MISMATCH` unless this is the block's digest. */
  schemaDigest?: string | undefined;
  /** The lowest level that `onLog` gets. Default "info". */
  logLevel?: LogLevel | undefined;
  /** The silence after which `onHeartbeat` is called. Default 10,000. */
  heartbeatIntervalMs?: number | undefined;
  /** The host has accepted the run. */
  onStarted?: ((run: RunInfo) => unknown) | undefined;
  onLog?: ((log: Log, run: RunInfo) => unknown) | undefined;
  onHeartbeat?: ((run: RunInfo) => unknown) | undefined;
}

export type AttachOptions = CallOptions &
  Pick<RunOptions, "skipOutputs" | "heartbeatIntervalMs" | "onStarted" | "onHeartbeat">;

export interface BatchOptions extends RunOptions {
  /** The most items in flight. By default the host chooses. */
  concurrency?: number | undefined;
}

/** One whole value on one pin. */
export interface Output<Name extends string = string, Value = JsonValue> {
  name: Name;
  value: Value;
  /** The value as the host wrote it, where `1.0` is still `1.0`. */
  json: string;
  /** A secret in the value was replaced by "[REDACTED]". */
  redacted: boolean;
}

/** What the type parameter of a run must fit: a union of one `Output` for each pin. */
export type AnyOutput = Output<string, unknown>;

/** What a run used. Token counts and provider costs are the block's own report. */
export interface Usage {
  wallTimeMs: number;
  outputCount: number;
  credits: number;
  inputTokenCount: number;
  outputTokenCount: number;
  cacheReadTokenCount: number;
  cacheCreationTokenCount: number;
  providerCost: number | undefined;
  /** The unit of `providerCost`, such as "cost_usd". */
  providerCostType: string;
}

/** A run that succeeded. */
export interface RunResult<O extends AnyOutput = Output> {
  runId: string;
  /** An earlier call with the same idempotency key began the run. */
  attached?: boolean | undefined;
  /** In the order that the block yielded them. */
  outputs: O[];
  /**
   * The values of each pin that fired. It has no prototype, so "constructor" is an ordinary pin.
   */
  pins: { [Pin in O as Pin["name"]]?: Pin["value"][] };
  usage: Usage;
}

/**
 * The outputs of one run, to be read once. The call starts with the first read. Leaving the loop
 * early cancels the run, and reading slowly pauses the block, unless the run has a key.
 */
export interface RunStream<O extends AnyOutput = Output> extends AsyncIterable<O> {
  /** Set once the host has accepted the run. */
  readonly runId: string | undefined;
  /** Whether an earlier call with the same idempotency key began the run. Set with `runId`. */
  readonly attached?: boolean | undefined;
  /** Set once the run has ended. */
  readonly usage: Usage | undefined;
}

/** How one item of a batch ended. `index` is the position of its input. */
export interface BatchResult<O extends AnyOutput = Output> extends RunResult<O> {
  index: number;
  /** Set if the item failed. The outputs are then those that came before. */
  error: RunError | undefined;
}

declare const stored: unique symbol;

/**
 * The value of a block's `File` field. An output is always a reference to a stored file, and an
 * input may also be a data URI or a URL. A local path does not fit this type: send that file with
 * `putFile`. For a reference that you have kept as a string, write `text as FileRef`.
 */
export type FileRef =
  | (string & { readonly [stored]: true })
  | `${"data:" | "http://" | "https://" | "file://"}${string}`;

/** A stored file. */
export interface FileInfo {
  /** The value to use in an input. */
  ref: FileRef;
  /** A label. It may hold "/" or "..", so do not use it as a path. */
  name: string;
  mediaType: string;
  size: number;
  /** In lowercase hexadecimal. */
  sha256: string;
}

/** A file to send. A string is a local path. Node's streams and web streams are both iterable. */
export type FileSource = string | Uint8Array | Blob | AsyncIterable<Uint8Array>;

export interface FileOptions extends CallOptions {
  /** By default the source's own base name, if it has one, and otherwise "file". */
  name?: string | undefined;
  /** Such as "application/pdf". By default a Blob's type, or it follows from the name. */
  mediaType?: string | undefined;
}

/**
 * The bytes of a stored file, to be read once. Reading slowly pauses the host, and leaving the
 * loop cancels the transfer. The loop ends normally only if the size and the hash are right.
 */
export interface Download extends AsyncIterable<Uint8Array>, Disposable {
  readonly info: FileInfo;
  /** Cancels the transfer. Call it if you do not read the download. */
  close(): void;
}
