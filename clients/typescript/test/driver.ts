// The conformance driver: see clients/conformance/README.md.

import { createReadStream, createWriteStream, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";
import {
  type BatchOptions,
  CallError,
  Client,
  type FileInfo,
  type Host,
  IncompleteError,
  type LogLevel,
  parseJson,
  RawJson,
  RunError,
  type RunResult,
  StartError,
  startHost,
  stringifyJson,
  type Usage,
} from "blockhost-client";

interface Request {
  op: string;
  connect: { address: string; token?: string; retries?: number; tls?: Record<string, string> };
  block: string;
  input_json?: string;
  inputs_json?: string[];
  native?: boolean;
  concurrency?: number;
  options?: {
    credentials?: Record<string, string>;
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

function emit(event: string, fields: object = {}): void {
  process.stdout.write(`${JSON.stringify({ event, ...fields })}\n`);
}

function mapEntries<V, W>(
  object: Record<string, V>,
  change: (key: string, value: V) => [string, W],
) {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => change(key, value)));
}

function connect({ address, token, retries, tls }: Request["connect"]): Client {
  const pems = tls && mapEntries(tls, (name, path) => [name, readFileSync(path)]);
  return new Client(address, { token, retries, tls: pems });
}

function inputOf(request: Request, text = "{}"): object {
  return request.native ? (parseJson(text) as object) : new RawJson(text);
}

function optionsOf({ options = {}, concurrency }: Request): BatchOptions {
  const camel = (key: string) => key.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
  return {
    concurrency,
    credentials: options.credentials,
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

function summaryOf({ runId, usage }: { runId: string | undefined; usage: Usage | undefined }) {
  return { run_id: runId, usage: { output_count: usage?.outputCount, credits: usage?.credits } };
}

function pinsOf({ pins }: RunResult) {
  return mapEntries(pins, (name, values) => [name, values?.map(stringifyJson)]);
}

function errorOf(error: unknown): object {
  if (error instanceof RunError) {
    const { code, message, violations, retryable } = error;
    const rest = { exception_type: error.exceptionType, block_started: error.blockStarted };
    const wait = { retry_after_ms: error.retryAfterMs ?? 0 };
    return { kind: "run", code, message, violations, retryable, ...rest, ...wait };
  }
  if (error instanceof CallError) {
    return { kind: "status", status: error.status, message: error.message, refused: error.refused };
  }
  if (error instanceof IncompleteError) return { kind: "incomplete" };
  if (error instanceof StartError) return { kind: "start", message: error.message };
  if (error instanceof Error && error.name === "AbortError") {
    return { kind: "status", status: "CANCELLED", message: error.message, refused: false };
  }
  return { kind: "local", message: String(error) };
}

async function stream(client: Client, request: Request): Promise<object> {
  const abort = new AbortController();
  const options = { ...optionsOf(request), signal: abort.signal };
  const run = client.stream(request.block, inputOf(request, request.input_json), options);
  let count = 0;
  for await (const output of run) {
    emit("output", { ...output, value: stringifyJson(output.value) });
    if (++count === request.leave_after) return {};
    if (count === request.abort_after) abort.abort();
  }
  return summaryOf(run);
}

async function batch(client: Client, request: Request): Promise<object> {
  const inputs = (request.inputs_json ?? []).map((text) => inputOf(request, text));
  let count = 0;
  for await (const item of client.batch(request.block, inputs, optionsOf(request))) {
    emit("item", {
      index: item.index,
      pins: pinsOf(item),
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
  const { block, category, query, page_size: pageSize } = request;
  switch (request.op) {
    case "stream":
      return stream(client, request);
    case "batch":
      return batch(client, request);
    case "run": {
      const result = await client.run(
        block,
        inputOf(request, request.input_json),
        optionsOf(request),
      );
      return { ...summaryOf(result), pins: pinsOf(result) };
    }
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
        credentials: (await client.listCredentials({ block, pageSize })).map(({ id }) => id),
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
  client = connect(request.connect);
  return call(client, request);
}

for await (const line of createInterface({ input: process.stdin })) {
  client?.close();
  emit("end", await answer(JSON.parse(line)).catch((error) => ({ error: errorOf(error) })));
}
client?.close();
