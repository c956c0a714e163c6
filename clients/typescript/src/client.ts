/// <reference lib="esnext.disposable" preserve="true" />

import { create } from "@bufbuild/protobuf";
import { openDownload, save } from "./download.js";
import { refOf } from "./files.js";
import { follow } from "./follow.js";
import type { Callbacks } from "./frames.js";
import * as wire from "./gen/blockhost/v1/blockhost_pb.js";
import { stringifyJson } from "./json.js";
import { attachPlan, batchPlan, type Plan, runPlan } from "./plans.js";
import { attachRequest, credentialRequest, runRequest } from "./request.js";
import { collect, outputsOf, readOnce, resultsOf } from "./streams.js";
import { Transport } from "./transport.js";
import type {
  AnyOutput,
  AttachOptions,
  BatchOptions,
  BatchResult,
  CallOptions,
  Catalog,
  ClientOptions,
  Credential,
  Download,
  FileInfo,
  FileOptions,
  FileSource,
  ListBlocksOptions,
  ListCredentialsOptions,
  Output,
  RunInfo,
  RunOptions,
  RunResult,
  RunStream,
} from "./types.js";
import { upload } from "./upload.js";

const rpc = wire.BlockService.method;

/**
 * A connection to a host or a pool, for any number of calls at once. It connects on first use.
 *
 * A block is named by its id or its name. An input is an object, written by `stringifyJson`, or a
 * `RawJson`. The type parameter of a run is your claim about its pins, and is not checked here.
 */
export class Client {
  readonly #transport: Transport;

  /** @param address `HOST:PORT`, `dns:///HOST:PORT` or `unix:PATH`. */
  constructor(address = "127.0.0.1:50051", options: ClientOptions = {}) {
    this.#transport = new Transport(address, options);
  }

  /** Fetches every page of the catalogue. */
  async listBlocks(options: ListBlocksOptions = {}): Promise<Catalog> {
    const { category = "", query = "", pageSize = 0 } = options;
    const request = create(wire.ListBlocksRequestSchema, { category, query, pageSize });
    const pages = await allPages(request, () =>
      this.#transport.unary(rpc.listBlocks, request, options),
    );
    return {
      blocks: pages.flatMap((page) => page.blocks),
      loadFailures: pages.flatMap((page) => page.loadFailures),
    };
  }

  /** @throws CallError with the status "NOT_FOUND" if there is no such block. */
  async getBlock(block: string, options: CallOptions = {}): Promise<wire.Block> {
    const request = create(wire.GetBlockRequestSchema, { block });
    const response = await this.#transport.unary(rpc.getBlock, request, options);
    return response.block ?? create(wire.BlockSchema);
  }

  /** Fetches every page of the host's credentials, which come without their secrets. */
  async listCredentials(options: ListCredentialsOptions = {}): Promise<wire.CredentialInfo[]> {
    const { block = "", userId = "", pageSize = 0 } = options;
    const request = create(wire.ListCredentialsRequestSchema, { block, userId, pageSize });
    const pages = await allPages(request, () =>
      this.#transport.unary(rpc.listCredentials, request, options),
    );
    return pages.flatMap((page) => page.credentials);
  }

  /** Adds or replaces a credential. The caller needs the right `manage_credentials`. */
  async putCredential(
    credential: Credential,
    options: CallOptions = {},
  ): Promise<wire.CredentialInfo> {
    const request = credentialRequest(credential);
    const response = await this.#transport.unary(rpc.putCredential, request, options);
    return response.credential ?? create(wire.CredentialInfoSchema);
  }

  /** Removes a credential. The caller needs the right `manage_credentials`. */
  async deleteCredential(id: string, options: CallOptions = {}): Promise<void> {
    const request = create(wire.DeleteCredentialRequestSchema, { id });
    await this.#transport.unary(rpc.deleteCredential, request, options);
  }

  /**
   * Runs a block to its end and collects the outputs.
   *
   * @throws RunError if the run fails.
   */
  async run<O extends AnyOutput = Output>(
    block: string,
    input: object = {},
    options: RunOptions = {},
  ): Promise<RunResult<O>> {
    return collect(this.stream<O>(block, input, options));
  }

  /** Runs a block and gives each output as it is yielded. A failure is thrown after them. */
  stream<O extends AnyOutput = Output>(
    block: string,
    input: object = {},
    options: RunOptions = {},
  ): RunStream<O> {
    const request = runRequest(block, stringifyJson(input), options);
    return this.#streamOf((callbacks) => runPlan(request, callbacks), options);
  }

  /**
   * Gives the outputs, past and to come, of the run that has this idempotency key. Reading them
   * throws a CallError with the status "NOT_FOUND" if there is no such run.
   */
  attach<O extends AnyOutput = Output>(key: string, options: AttachOptions = {}): RunStream<O> {
    const request = attachRequest(key, options);
    return this.#streamOf((callbacks) => attachPlan(request, callbacks), options);
  }

  #streamOf<O extends AnyOutput>(
    plan: (callbacks: Callbacks) => Plan,
    options: RunOptions,
  ): RunStream<O> {
    const call = new AbortController();
    const run: { -readonly [Key in "runId" | "attached" | "usage"]: RunStream[Key] } = {
      runId: undefined,
      attached: undefined,
      usage: undefined,
    };
    const onStarted = (info: RunInfo) => {
      run.runId = info.runId;
      run.attached = info.attached;
      return options.onStarted?.(info);
    };
    const events = follow(this.#transport, plan({ ...options, onStarted }), options, call);
    return Object.assign(run, readOnce(outputsOf(events, run), call) as AsyncIterable<O>);
  }

  /**
   * Says what has become of the run that has this idempotency key.
   *
   * @throws CallError with the status "NOT_FOUND" if there is no such run.
   */
  async getRun(key: string, options: CallOptions = {}): Promise<wire.RunStatus> {
    const request = create(wire.GetRunRequestSchema, { idempotencyKey: key });
    const response = await this.#transport.unary(rpc.getRun, request, options);
    return response.run ?? create(wire.RunStatusSchema);
  }

  /** Tells the run that has this idempotency key to stop. It may not have ended yet. */
  async cancelRun(key: string, options: CallOptions = {}): Promise<wire.RunStatus> {
    const request = create(wire.CancelRunRequestSchema, { idempotencyKey: key });
    const response = await this.#transport.unary(rpc.cancelRun, request, options);
    return response.run ?? create(wire.RunStatusSchema);
  }

  /**
   * Runs a block once for each input, and gives each result when its item ends, in any order.
   * An item that fails has its `error` set, and the others go on. The call starts with the
   * first read. Leaving the loop early cancels every item, or with a key those not yet begun.
   */
  batch<O extends AnyOutput = Output>(
    block: string,
    inputs: Iterable<object>,
    options: BatchOptions = {},
  ): AsyncIterable<BatchResult<O>> {
    const call = new AbortController();
    const request = create(wire.RunBatchRequestSchema, {
      run: runRequest(block, "", options),
      inputsJson: Array.from(inputs, stringifyJson),
      concurrency: options.concurrency ?? 0,
    });
    const events = follow(this.#transport, batchPlan(request, options), options, call);
    return readOnce(resultsOf(events), call) as AsyncIterable<BatchResult<O>>;
  }

  /**
   * Stores a file on the host, a piece at a time. If the source fails, nothing is stored and its
   * error is thrown. A stream can be read only once, so its upload is not repeated after a
   * refusal. A Node stream is destroyed when the call ends.
   */
  async putFile(source: FileSource, options: FileOptions = {}): Promise<FileInfo> {
    return upload(this.#transport, source, options);
  }

  /**
   * Opens a stored file for reading.
   *
   * @throws CallError with the status "NOT_FOUND" if the file is unknown, expired or deleted.
   */
  async streamFile(file: string | FileInfo, options: CallOptions = {}): Promise<Download> {
    return openDownload(this.#transport, refOf(file), options);
  }

  /** Saves a stored file. What the path holds is replaced only once the whole file has arrived. */
  async getFile(
    file: string | FileInfo,
    path: string,
    options: CallOptions = {},
  ): Promise<FileInfo> {
    const download = await this.streamFile(file, options);
    await save(download, path).finally(download.close);
    return download.info;
  }

  /** Removes a stored file before it expires. */
  async deleteFile(file: string | FileInfo, options: CallOptions = {}): Promise<void> {
    const request = create(wire.DeleteFileRequestSchema, { ref: refOf(file) });
    await this.#transport.unary(rpc.deleteFile, request, options);
  }

  /** Cancels the calls in flight and disconnects. Keyed runs go on. A second call does nothing. */
  close(): void {
    this.#transport.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}

async function allPages<Page extends { nextPageToken: string }>(
  request: { pageToken: string },
  send: () => Promise<Page>,
): Promise<Page[]> {
  const pages: Page[] = [];
  do {
    const page = await send();
    pages.push(page);
    request.pageToken = page.nextPageToken;
  } while (request.pageToken);
  return pages;
}
