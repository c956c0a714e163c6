// Reads a stored file as a stream, or into a path.

import { randomUUID } from "node:crypto";
import { realpath, rename, rm, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { Checksum, fileInfo } from "./files.js";
import * as wire from "./gen/blockhost/v1/blockhost_pb.js";
import { readOnce } from "./streams.js";
import type { Transport } from "./transport.js";
import type { CallOptions, Download, FileInfo } from "./types.js";

export async function openDownload(
  transport: Transport,
  ref: string,
  options: CallOptions,
): Promise<Download> {
  const call = new AbortController();
  const request = create(wire.GetFileRequestSchema, { ref });
  const responses = transport.stream(wire.BlockService.method.getFile, request, options, call);
  const close = () => {
    call.abort();
    // This lets the transport forget the call, even if nobody reads again.
    responses.next().catch(() => {});
  };
  try {
    const first: wire.GetFileResponse | undefined = (await responses.next()).value;
    const info = fileInfo(first?.file);
    const pieces = verified(info, first?.data ?? new Uint8Array(), responses, call.signal, close);
    return { info, close, [Symbol.dispose]: close, ...readOnce(pieces, call) };
  } catch (error) {
    close();
    throw error;
  }
}

async function* verified(
  info: FileInfo,
  first: Uint8Array,
  rest: AsyncIterable<wire.GetFileResponse>,
  signal: AbortSignal,
  close: () => void,
): AsyncGenerator<Uint8Array> {
  const sum = new Checksum();
  try {
    signal.throwIfAborted();
    if (first.length > 0) yield sum.add(first);
    for await (const { data } of rest) if (data.length > 0) yield sum.add(data);
    signal.throwIfAborted();
    sum.verify(info);
  } finally {
    close();
  }
}

/** Writes the pieces to a path. What the path holds is replaced only if all of them arrive. */
export async function save(pieces: AsyncIterable<Uint8Array>, path: string): Promise<void> {
  const old = await stat(path).catch(() => undefined);
  // A device or a pipe must not be replaced.
  if (old && !old.isFile()) return writeFile(path, pieces);
  const target = old ? await realpath(path) : path;
  const partial = join(dirname(target), `.blockhost-${randomUUID()}.part`);
  try {
    await writeFile(partial, pieces, { flag: "wx", mode: old ? old.mode & 0o777 : 0o666 });
    await rename(partial, target);
  } finally {
    await rm(partial, { force: true });
  }
}
