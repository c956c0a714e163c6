// What is particular to this client's uploads. The conformance table covers the rest.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { createReadStream } from "node:fs";
import { PassThrough, Readable } from "node:stream";
import { type TestContext, test } from "node:test";
import { promisify } from "node:util";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import { Client } from "blockhost-client";
import * as wire from "blockhost-client/v1";

/** A client of a server that takes any upload. The server emits "data" for each request. */
async function connect(t: TestContext) {
  const server = new grpc.Server();
  const events = new EventEmitter();
  const requests: wire.PutFileRequest[] = [];
  const handle: grpc.handleClientStreamingCall<wire.PutFileRequest, Buffer> = (call, answer) => {
    call.on("data", (request) => events.emit("data", requests.push(request)));
    call.on("cancelled", () => events.emit("cancelled"));
    call.on("end", () => {
      const data = Buffer.concat(requests.map((request) => request.data));
      const sha256 = createHash("sha256").update(data).digest("hex");
      const { name = "", mediaType = "" } = requests[0] ?? {};
      const file = { name, mediaType, size: BigInt(data.length), sha256 };
      const response = create(wire.PutFileResponseSchema, { file });
      answer(null, Buffer.from(toBinary(wire.PutFileResponseSchema, response)));
    });
  };
  const decode = (bytes: Buffer) => fromBinary(wire.PutFileRequestSchema, bytes);
  server.register("/blockhost.v1.BlockService/PutFile", handle, (b) => b, decode, "clientStream");
  const insecure = grpc.ServerCredentials.createInsecure();
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", insecure);
  const client = new Client(`127.0.0.1:${port}`);
  t.after(() => {
    client.close();
    server.forceShutdown();
  });
  return { client, events, requests };
}

test("aborting ends an upload whose source is silent, and leaves it unfinished", async (t) => {
  const { client, events, requests } = await connect(t);
  const [source, abort] = [new PassThrough(), new AbortController()];
  const upload = client.putFile(source, { signal: abort.signal });
  await once(events, "data");
  const cancelled = once(events, "cancelled");
  abort.abort(new Error("enough"));
  await assert.rejects(upload, { message: "enough" });
  await cancelled;
  assert.ok(source.destroyed);
  assert.equal(requests.findLast(({ unfinished }) => unfinished !== undefined)?.unfinished, true);
});

test("a File gives its name and its type", async (t) => {
  const { client } = await connect(t);
  const stored = await client.putFile(new File(["a", "b"], "a\n.csv", { type: "text/csv" }));
  assert.deepEqual([stored.name, stored.mediaType, stored.size], ["a_.csv", "text/csv", 2]);
});

test("a stream of text, or of a missing file, is an error", async (t) => {
  const { client } = await connect(t);
  await assert.rejects(client.putFile(Readable.from(["text"])), /must give bytes/);
  await assert.rejects(client.putFile(createReadStream("missing.txt")), { code: "ENOENT" });
});
