export { Client } from "./client.js";
export {
  CallError,
  ClientError,
  type ErrorCode,
  IncompleteError,
  RunError,
  StartError,
  type StatusName,
  type Violation,
} from "./errors.js";
export type {
  Block,
  Cost,
  CredentialField,
  CredentialInfo,
  Limits,
  LoadFailure,
  RunStatus,
  Webhook,
} from "./gen/blockhost/v1/blockhost_pb.js";
export { RunState } from "./gen/blockhost/v1/blockhost_pb.js";
export { type Host, type HostOptions, startHost } from "./host.js";
export { type JsonValue, parseJson, RawJson, stringifyJson } from "./json.js";
export type * from "./types.js";
