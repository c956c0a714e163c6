import { create } from "@bufbuild/protobuf";
import { type Duration, durationFromMs } from "@bufbuild/protobuf/wkt";
import * as wire from "./gen/blockhost/v1/blockhost_pb.js";
import type { LogLevel, RunOptions } from "./types.js";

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
  });
  if (options.context) request.context = create(wire.RunContextSchema, options.context);
  if (options.timeoutMs !== undefined) request.timeout = duration("timeoutMs", options.timeoutMs);
  if (options.onLog) request.logLevel = logLevel(options.logLevel ?? "info");
  if (options.onHeartbeat) {
    const interval = options.heartbeatIntervalMs ?? DEFAULT_HEARTBEAT_INTERVAL_MS;
    request.heartbeatInterval = duration("heartbeatIntervalMs", interval);
  }
  return request;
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
