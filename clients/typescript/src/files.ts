// What uploads and downloads share: the description of a file, and the check of its bytes.

import { createHash } from "node:crypto";
import { CallError } from "./errors.js";
import type * as wire from "./gen/blockhost/v1/blockhost_pb.js";
import type { FileInfo, FileRef } from "./types.js";

export function fileInfo(file: wire.FileInfo | undefined): FileInfo {
  if (!file) throw dataLoss("the host did not describe the file");
  const { ref, name, mediaType, size, sha256 } = file;
  return { ref: ref as FileRef, name, mediaType, size: Number(size), sha256 };
}

export function refOf(file: string | FileInfo): string {
  const ref = typeof file === "string" ? file : file?.ref;
  if (typeof ref !== "string") throw new TypeError("a file is named by its reference or FileInfo");
  return ref;
}

/** The size and the hash of the bytes that the client has sent or received. */
export class Checksum {
  #size = 0;
  readonly #hash = createHash("sha256");

  add(data: Uint8Array): Uint8Array {
    this.#size += data.length;
    this.#hash.update(data);
    return data;
  }

  /** Throws unless the host describes the same bytes. */
  verify({ size, sha256 }: FileInfo): void {
    if (this.#size !== size) {
      throw dataLoss(`${this.#size} bytes were transferred, but the stored file has ${size}`);
    }
    if (this.#hash.digest("hex") !== sha256) {
      throw dataLoss("the bytes that were transferred do not match the stored file's SHA-256");
    }
  }
}

function dataLoss(message: string): CallError {
  return new CallError("DATA_LOSS", message);
}
