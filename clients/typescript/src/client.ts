/// <reference lib="esnext.disposable" preserve="true" />

import { create } from "@bufbuild/protobuf";
import { openDownload, save } from "./download.js";
import { refOf } from "./files.js";
import { readEvents } from "./frames.js";
import * as wire from "./gen/blockhost/v1/blockhost_pb.js";
import { stringifyJson } from "./json.js";
import { runRequest } from "./request.js";
import { collect, outputsOf, readOnce, resultsOf } from "./streams.js";
import { Transport } from "./transport.js";
import type {
  AnyOutput,
  BatchOptions,
  BatchResult,
  CallOptions,
  Catalog,
  ClientOptions,
  Download,
  FileInfo,
  FileSource,
  ListBlocksOptions,
  ListCredentialsOptions,
  Output,
  PutFileOptions,
  RunInfo,
  RunOptions,
  RunResult,
  RunStream,
  Usage,
} from "./types.js";
import { upload } from "./upload.js";

const rpc = wire.BlockService.method;

/**
 * A connection to one host, for any number of calls at once. It connects on first use.
 *
 * A block is named by its id or its name. An input is an object, written by `stringifyJson`, or a
 * `RawJson`. The type parameter of a run is your claim about its pins, and is not checked here.
 */
export class Client {
  readonly #transport: Transport;

  /** @param address `HOST:PORT` or `unix:PATH`. */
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

  /** Fetches every page of the vault's credentials, which come without their secrets. */
  async listCredentials(options: ListCredentialsOptions = {}): Promise<wire.CredentialInfo[]> {
    const { block = "", pageSize = 0 } = options;
    const request = create(wire.ListCredentialsRequestSchema, { block, pageSize });
    const pages = await allPages(request, () =>
      this.#transport.unary(rpc.listCredentials, request, options),
    );
    return pages.flatMap((page) => page.credentials);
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
    const call = new AbortController();
    const run: { runId: string | undefined; usage: Usage | undefined } = {
      runId: undefined,
      usage: undefined,
    };
    const onStarted = (info: RunInfo) => {
      run.runId = info.runId;
      return options.onStarted?.(info);
    };
    const request = runRequest(block, stringifyJson(input), options);
    const responses = this.#transport.stream(rpc.run, request, options, call);
    const events = readEvents(responses, 1, { ...options, onStarted }, call.signal);
    return Object.assign(run, readOnce(outputsOf(events, run), call) as AsyncIterable<O>);
  }

  /**
   * Runs a block once for each input, and gives each result when its item ends, in any order.
   * An item that fails has its `error` set, and the others go on. The call starts with the
   * first read. Leaving the loop early cancels every item.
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
    const responses = this.#transport.stream(rpc.runBatch, request, options, call);
    const events = readEvents(responses, request.inputsJson.length, options, call.signal);
    return readOnce(resultsOf(events), call) as AsyncIterable<BatchResult<O>>;
  }

  /**
   * Stores a file on the host, a piece at a time. If the source fails, nothing is stored and its
   * error is thrown. A stream can be read only once, so its upload is not repeated after a
   * refusal. A Node stream is destroyed when the call ends.
   */
  async putFile(source: FileSource, options: PutFileOptions = {}): Promise<FileInfo> {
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

  /** Cancels the calls in flight and disconnects. A second call does nothing. */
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
