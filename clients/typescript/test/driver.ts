// The conformance driver: see clients/conformance/README.md.

import dns from "node:dns";
import { createReadStream, createWriteStream, existsSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import {
  type BatchOptions,
  CallError,
  Client,
  type FileInfo,
  type Host,
  IncompleteError,
  type InlineCredential,
  type LogLevel,
  parseJson,
  RawJson,
  RunError,
  type RunResult,
  RunState,
  type RunStatus,
  type RunStream,
  StartError,
  startHost,
  stringifyJson,
} from "blockhost-client";
import { ErrorCode } from "blockhost-client/v1";

interface Request {
  op: string;
  connect: {
    address: string;
    token?: string;
    retries?: number;
    tls?: Record<string, string>;
    multiplex?: boolean;
    balance?: boolean;
    proxy?: string;
    keepalive_ms?: number;
    resume_for_ms?: number;
  };
  dns?: { server: string; names: Record<string, string[]> };
  block: string;
  input_json?: string;
  inputs_json?: string[];
  native?: boolean;
  concurrency?: number;
  options?: {
    credentials?: Record<string, string>;
    inline_credentials?: Record<string, InlineCredential>;
    idempotency_key?: string;
    skip_outputs?: number;
    traceparent?: string;
    context?: Record<string, string | number>;
    approved?: boolean;
    validate_only?: boolean;
    schema_digest?: string;
    timeout_ms?: number;
    deadline_ms?: number;
    log_level?: string;
    heartbeat_ms?: number;
  };
  leave_after?: number;
  abort_after?: number;
  beside?: Request[];
  beside_after?: string;
  times: number;
  until_distinct?: number;
  key: string;
  show?: boolean;
  id: string;
  provider: string;
  type: string;
  fields: object;
  title?: string;
  owner?: string;
  allowed_blocks?: string[];
  user_id?: string;
  page_size?: number;
  category?: string;
  query?: string;
  command?: string[];
  args?: string[];
  path: string;
  ref: string;
  name?: string;
  media_type?: string;
  as_stream?: boolean;
  then_fail?: boolean;
}

let client: Client | undefined;
let host: Host | undefined;
/** The client's objects that the current request has made, for the key `show`. */
let held: unknown[] = [];

const systemLookup = dns.promises.lookup;

/** gRPC looks addresses up as the system does, and asks Node's DNS servers only for text records. */
function resolveThrough({ server, names }: NonNullable<Request["dns"]>): void {
  dns.setServers([server]);
  const lookup = async (name: string, options: dns.LookupAllOptions) =>
    names[name]?.map((address) => ({ address, family: 4 })) ?? systemLookup(name, options);
  Object.assign(dns.promises, { lookup });
}

function emit(event: string, fields: object = {}): void {
  process.stdout.write(`${JSON.stringify({ event, ...fields })}\n`);
}

function mapEntries<V, W>(
  object: Record<string, V>,
  change: (key: string, value: V) => [string, W],
) {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => change(key, value)));
}

function connect({
  address,
  tls,
  keepalive_ms,
  resume_for_ms,
  ...same
}: Request["connect"]): Client {
  const pems = tls && mapEntries(tls, (name, path) => [name, readFileSync(path)]);
  const times = { keepaliveMs: keepalive_ms, resumeForMs: resume_for_ms };
  return new Client(address, { ...same, ...times, tls: pems });
}

function inputOf(request: Request, text = "{}"): object {
  return request.native ? (parseJson(text) as object) : new RawJson(text);
}

function optionsOf({ options = {}, concurrency }: Request): BatchOptions {
  const camel = (key: string) => key.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
  return {
    concurrency,
    credentials: options.credentials,
    inlineCredentials: options.inline_credentials,
    idempotencyKey: options.idempotency_key,
    skipOutputs: options.skip_outputs,
    traceparent: options.traceparent,
    context: options.context && mapEntries(options.context, (key, value) => [camel(key), value]),
    approved: options.approved,
    validateOnly: options.validate_only,
    schemaDigest: options.schema_digest,
    timeoutMs: options.timeout_ms,
    deadline:
      options.deadline_ms === undefined ? undefined : new Date(Date.now() + options.deadline_ms),
    logLevel: options.log_level?.toLowerCase() as LogLevel | undefined,
    onLog: options.log_level
      ? ({ level, message }, { index }) =>
          emit("log", { level: level.toUpperCase(), message, index })
      : undefined,
    heartbeatIntervalMs: options.heartbeat_ms,
    onHeartbeat: options.heartbeat_ms ? () => emit("heartbeat") : undefined,
  };
}

function summaryOf({ runId, attached, usage }: RunStream | RunResult) {
  const used = { output_count: usage?.outputCount, credits: usage?.credits };
  return { run_id: runId, attached, usage: used };
}

function statusOf({ runId, blockId, state, outputCount, error }: RunStatus) {
  const facts = { state: RunState[state], code: error && ErrorCode[error.code] };
  return { run_id: runId, block_id: blockId, output_count: Number(outputCount), ...facts };
}

function pinsOf({ pins }: RunResult) {
  return mapEntries(pins, (name, values) => [name, values?.map(stringifyJson)]);
}

function errorOf(error: unknown): object {
  held.push(error);
  if (error instanceof RunError) {
    const { code, message, violations, retryable } = error;
    const rest = { exception_type: error.exceptionType, block_started: error.blockStarted };
    const wait = { retry_after_ms: error.retryAfterMs ?? 0 };
    return { kind: "run", code, message, violations, retryable, ...rest, ...wait };
  }
  if (error instanceof CallError) {
    const { status, message, refused, notSent } = error;
    return { kind: "status", status, message, refused, not_sent: notSent };
  }
  if (error instanceof IncompleteError) return { kind: "incomplete" };
  if (error instanceof StartError) return { kind: "start", message: error.message };
  if (error instanceof Error && error.name === "AbortError") {
    return { kind: "status", status: "CANCELLED", message: error.message, refused: false };
  }
  return { kind: "local", message: String(error) };
}

function run(client: Client, request: Request): Promise<RunResult> {
  return client.run(request.block, inputOf(request, request.input_json), optionsOf(request));
}

async function repeat(client: Client, request: Request): Promise<object> {
  const ids = new Set<string>();
  for (let n = 0; n < request.times && ids.size !== request.until_distinct; n++) {
    ids.add((await run(client, request)).runId);
  }
  return { run_ids: [...ids].sort() };
}

async function runBeside(client: Client, { beside = [], beside_after }: Request): Promise<void> {
  while (beside_after && !existsSync(beside_after)) await sleep(10);
  const runs = beside.map((request, index) =>
    run(client, request).then(
      (result) => emit("item", { index, pins: pinsOf(result) }),
      (error) => emit("item", { index, error: errorOf(error) }),
    ),
  );
  await Promise.all(runs);
}

async function stream(client: Client, request: Request): Promise<object> {
  const abort = new AbortController();
  const options = { ...optionsOf(request), signal: abort.signal };
  const outputs =
    request.op === "attach"
      ? client.attach(request.key, options)
      : client.stream(request.block, inputOf(request, request.input_json), options);
  held.push(outputs);
  let count = 0;
  for await (const output of outputs) {
    emit("output", { ...output, value: stringifyJson(output.value) });
    if (++count === 1) await runBeside(client, request);
    if (count === request.leave_after) return {};
    if (count === request.abort_after) abort.abort();
  }
  return summaryOf(outputs);
}

async function batch(client: Client, request: Request): Promise<object> {
  const inputs = (request.inputs_json ?? []).map((text) => inputOf(request, text));
  let count = 0;
  for await (const item of client.batch(request.block, inputs, optionsOf(request))) {
    emit("item", {
      index: item.index,
      pins: pinsOf(item),
      attached: item.attached,
      error: item.error && errorOf(item.error),
    });
    if (++count === request.leave_after) break;
  }
  return {};
}

function putFile(client: Client, request: Request): Promise<FileInfo> {
  async function* chunks() {
    yield* createReadStream(request.path);
    if (request.then_fail) throw new Error("the source broke");
  }
  const options = { name: request.name, mediaType: request.media_type };
  return client.putFile(request.as_stream ? chunks() : request.path, options);
}

async function getFile(client: Client, { ref, path, as_stream }: Request): Promise<FileInfo> {
  if (!as_stream) return client.getFile(ref, path);
  const download = await client.streamFile(ref);
  await pipeline(download, createWriteStream(path));
  return download.info;
}

async function call(client: Client, request: Request): Promise<object> {
  const { block, category, query, page_size: pageSize, user_id: userId } = request;
  switch (request.op) {
    case "stream":
    case "attach":
      return stream(client, request);
    case "batch":
      return batch(client, request);
    case "run": {
      const result = await run(client, request);
      return { ...summaryOf(result), pins: pinsOf(result) };
    }
    case "repeat":
      return repeat(client, request);
    case "get_run":
      return statusOf(await client.getRun(request.key));
    case "cancel_run":
      return statusOf(await client.cancelRun(request.key));
    case "put_credential":
      return client.putCredential({ ...request, allowedBlocks: request.allowed_blocks });
    case "delete_credential":
      await client.deleteCredential(request.id);
      return {};
    case "list_blocks": {
      const { blocks, loadFailures } = await client.listBlocks({ category, query, pageSize });
      return {
        blocks: blocks.map(({ name }) => name),
        load_failures: loadFailures.map(({ path }) => path),
      };
    }
    case "get_block": {
      const { id, name, schemaDigest, environment, limits, webhook } = await client.getBlock(block);
      const parts = { rate: limits?.rate ?? "", webhook_provider: webhook?.provider ?? "" };
      return { id, name, schema_digest: schemaDigest, environment, ...parts };
    }
    case "put_file":
    case "get_file": {
      const file = await (request.op === "put_file" ? putFile : getFile)(client, request);
      return { ...file, media_type: file.mediaType };
    }
    case "delete_file":
      await client.deleteFile(request.ref);
      return {};
    case "list_credentials":
      return {
        credentials: (await client.listCredentials({ block, userId, pageSize })).map(
          ({ id }) => id,
        ),
      };
    default:
      throw new Error(`unknown op ${request.op}`);
  }
}

async function answer(request: Request): Promise<object> {
  if (request.op === "start_host") {
    host = await startHost(request.args, { command: request.command });
    return { address: host.address, pid: host.pid };
  }
  if (request.op === "stop_host") {
    await host?.stop();
    return {};
  }
  if (request.dns) resolveThrough(request.dns);
  client = connect(request.connect);
  held = [client];
  return call(client, request);
}

function show(value: unknown): string {
  const inspected = inspect(value, { depth: null, showHidden: true });
  return [String(value), JSON.stringify(value), inspected].join(" ");
}

for await (const line of createInterface({ input: process.stdin })) {
  client?.close();
  const request: Request = JSON.parse(line);
  const end = await answer(request).catch((error) => ({ error: errorOf(error) }));
  emit("end", { ...end, shown: request.show && held.map(show).join(" ") });
}
client?.close();
