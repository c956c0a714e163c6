// Sends a path, bytes or a stream to the host, a piece at a time.

import { createReadStream, ReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { basename } from "node:path";
import { Readable } from "node:stream";
import { create } from "@bufbuild/protobuf";
import { Checksum, fileInfo } from "./files.js";
import * as wire from "./gen/blockhost/v1/blockhost_pb.js";
import type { Transport } from "./transport.js";
import type { FileInfo, FileOptions, FileSource } from "./types.js";

const PIECE_BYTES = 512 * 1024;

interface Source {
  read(): Iterable<unknown> | AsyncIterable<unknown>;
  /** Whether `read` starts from the beginning each time. */
  repeatable: boolean;
  name?: string;
  mediaType?: string;
  size?: number;
}

export async function upload(
  transport: Transport,
  given: FileSource,
  options: FileOptions,
): Promise<FileInfo> {
  // A stream that fails before its first read would otherwise end the process.
  if (given instanceof Readable) given.on("error", () => {});
  try {
    const source = typeof given === "string" ? await pathSource(given) : sourceOf(given);
    const head = create(wire.PutFileRequestSchema, {
      name: options.name || (source.name ?? "").replace(/\p{Control}/gu, "_"),
      mediaType: options.mediaType || (source.mediaType ?? ""),
      // Node closes a stream as it cancels it, so closing must not say that the file is whole.
      unfinished: true,
    });
    // The files of /proc say that they are empty, so a size of 0 is not sent.
    if (source.size) head.size = BigInt(source.size);
    let sum = new Checksum();
    async function* messages() {
      const own = new Checksum();
      sum = own;
      yield head;
      for await (const piece of pieces(source.read())) {
        yield create(wire.PutFileRequestSchema, { data: own.add(piece) });
      }
      yield create(wire.PutFileRequestSchema, { unfinished: false });
    }
    const requests = { messages, repeatable: source.repeatable };
    const response = await transport.upload(wire.BlockService.method.putFile, requests, options);
    const stored = fileInfo(response.file);
    sum.verify(stored);
    return stored;
  } finally {
    if (given instanceof Readable) given.destroy();
  }
}

async function pathSource(path: string): Promise<Source> {
  const status = await stat(path);
  return {
    read: () => createReadStream(path, { highWaterMark: PIECE_BYTES }),
    repeatable: status.isFile(),
    name: basename(path),
    size: status.isFile() ? status.size : 0,
  };
}

function sourceOf(given: Exclude<FileSource, string>): Source {
  if (given instanceof Uint8Array) {
    return { read: () => [given], repeatable: true, size: given.length };
  }
  if (given instanceof Blob) {
    const name = given instanceof File ? given.name : "";
    const { size, type: mediaType } = given;
    return { read: () => given.stream(), repeatable: true, name, mediaType, size };
  }
  if (typeof given?.[Symbol.asyncIterator] !== "function") {
    throw new TypeError("a file to send must be a path, a Uint8Array, a Blob or a stream of bytes");
  }
  const path = given instanceof ReadStream ? given.path : undefined;
  return { read: () => given, repeatable: false, name: basename(path?.toString() ?? "") };
}

/** Regroups chunks of any size into pieces of the size that travels best. */
async function* pieces(chunks: ReturnType<Source["read"]>): AsyncGenerator<Uint8Array> {
  // One buffer will do, because a piece is encoded before the next one is asked for.
  const piece = Buffer.allocUnsafe(PIECE_BYTES);
  let filled = 0;
  for await (const chunk of chunks) {
    if (!(chunk instanceof Uint8Array)) {
      throw new TypeError("the stream must give bytes; do not set an encoding on it");
    }
    for (let taken = 0; taken < chunk.length; ) {
      const part = chunk.subarray(taken, taken + PIECE_BYTES - filled);
      piece.set(part, filled);
      taken += part.length;
      filled = (filled + part.length) % PIECE_BYTES;
      if (filled === 0) yield piece;
    }
  }
  if (filled > 0) yield piece.subarray(0, filled);
}
