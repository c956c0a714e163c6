import { create } from "@bufbuild/protobuf";
import { type Duration, durationFromMs } from "@bufbuild/protobuf/wkt";
import * as wire from "./gen/blockhost/v1/blockhost_pb.js";
import { stringifyJson } from "./json.js";
import type { AttachOptions, Credential, LogLevel, RunOptions } from "./types.js";

const DEFAULT_HEARTBEAT_INTERVAL_MS = 10_000;

const LOG_LEVELS = new Map<LogLevel, wire.LogLevel>([
  ["debug", wire.LogLevel.DEBUG],
  ["info", wire.LogLevel.INFO],
  ["warning", wire.LogLevel.WARNING],
  ["error", wire.LogLevel.ERROR],
]);

export function runRequest(block: string, inputJson: string, options: RunOptions): wire.RunRequest {
  const request = create(wire.RunRequestSchema, {
    block,
    inputJson,
    credentials: { ...options.credentials },
    approved: options.approved ?? false,
    validateOnly: options.validateOnly ?? false,
    schemaDigest: options.schemaDigest ?? "",
    idempotencyKey: options.idempotencyKey ?? "",
    skipOutputs: skipOutputs(options),
    heartbeatInterval: heartbeatInterval(options),
  });
  for (const [field, credential] of Object.entries(options.inlineCredentials ?? {})) {
    request.inlineCredentials[field] = stringifyJson(credential);
  }
  // A call's metadata cannot hold anything else, and a session must refuse the same.
  if (/[^ -~]/.test(options.traceparent ?? "")) {
    throw new TypeError("traceparent must be one line of printable ASCII");
  }
  if (options.context) request.context = create(wire.RunContextSchema, options.context);
  if (options.timeoutMs !== undefined) request.timeout = duration("timeoutMs", options.timeoutMs);
  if (options.onLog) request.logLevel = logLevel(options.logLevel ?? "info");
  return request;
}

export function attachRequest(key: string, options: AttachOptions): wire.AttachRunRequest {
  return create(wire.AttachRunRequestSchema, {
    idempotencyKey: key,
    skipOutputs: skipOutputs(options),
    heartbeatInterval: heartbeatInterval(options),
  });
}

export function credentialRequest(credential: Credential): wire.PutCredentialRequest {
  const { id, provider, type, fields, title = "", owner = "", allowedBlocks = [] } = credential;
  if (!Array.isArray(allowedBlocks)) throw new TypeError("allowedBlocks must be an array of names");
  return create(wire.PutCredentialRequestSchema, {
    id,
    provider,
    type,
    fieldsJson: stringifyJson(fields),
    title,
    owner,
    allowedBlocks: [...allowedBlocks],
  });
}

function skipOutputs({ skipOutputs: count = 0 }: AttachOptions): bigint {
  // RunStatus.outputCount is a bigint, and is a natural value to pass.
  if (typeof count === "bigint" || Number.isSafeInteger(count)) return BigInt(count);
  throw new TypeError("skipOutputs must be a whole number");
}

function heartbeatInterval(options: AttachOptions): Duration | undefined {
  const interval = options.heartbeatIntervalMs ?? DEFAULT_HEARTBEAT_INTERVAL_MS;
  return options.onHeartbeat ? duration("heartbeatIntervalMs", interval) : undefined;
}

function duration(option: string, milliseconds: number): Duration {
  if (!Number.isFinite(milliseconds)) throw new TypeError(`${option} must be a finite number`);
  // Rounded up, because zero means "no limit".
  return durationFromMs(Math.ceil(milliseconds));
}

function logLevel(name: LogLevel): wire.LogLevel {
  const level = LOG_LEVELS.get(name);
  if (!level) throw new TypeError(`logLevel must be one of ${[...LOG_LEVELS.keys()].join(", ")}`);
  return level;
}
