// What is particular to this client. The conformance table covers what all clients share.

import assert from "node:assert/strict";
import { EventEmitter, getEventListeners, once } from "node:events";
import { type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import { Client, type ErrorCode, type Output } from "blockhost-client";
import * as wire from "blockhost-client/v1";

type Frame = MessageInitShape<typeof wire.FrameSchema>;
type Call = grpc.ServerWritableStream<Buffer, Frame[]>;

const started: Frame = { kind: { case: "started", value: { runId: "r1" } } };
const heartbeat: Frame = { kind: { case: "heartbeat", value: {} } };
const done: Frame = { kind: { case: "done", value: {} } };

function output(name: string, valueJson: string, partial = false): Frame {
  return { kind: { case: "output", value: { name, valueJson, partial } } };
}

/** A client of a server whose Run is `script`. The server emits "called" and "cancelled". */
async function connect(t: TestContext, script: (call: Call) => unknown) {
  const server = new grpc.Server();
  const events = new EventEmitter();
  const handle = (call: Call) => {
    call.on("cancelled", () => events.emit("cancelled"));
    script(call);
    events.emit("called");
  };
  const encode = (frames: Frame[]) =>
    Buffer.from(toBinary(wire.RunResponseSchema, create(wire.RunResponseSchema, { frames })));
  server.register("/blockhost.v1.BlockService/Run", handle, encode, (b) => b, "serverStream");
  const insecure = grpc.ServerCredentials.createInsecure();
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", insecure);
  const client = new Client(`127.0.0.1:${port}`);
  t.after(() => {
    client.close();
    server.forceShutdown();
  });
  return { client, called: once(events, "called"), cancelled: once(events, "cancelled") };
}

function answer(...frames: Frame[]) {
  return (call: Call) => {
    call.write([started, ...frames]);
    call.end();
  };
}

test("a pin may be called __proto__ or constructor", async (t) => {
  const { client } = await connect(
    t,
    answer(output("__proto__", "1"), output("constructor", "2"), done),
  );
  const { pins } = await client.run("B");
  assert.deepEqual(Object.entries(pins), [
    ["__proto__", [1]],
    ["constructor", [2]],
  ]);
});

test("a type parameter types the pins", async (t) => {
  const { client } = await connect(t, answer(output("n", "1"), done));
  const { pins } = await client.run<Output<"n", number> | Output<"text", string>>("B");
  assert.deepEqual(pins.n satisfies number[] | undefined, [1]);
  // @ts-expect-error There is no such pin.
  assert.equal(pins.other, undefined);
});

test("a piece that starts with U+FEFF keeps it", async (t) => {
  const { client } = await connect(
    t,
    answer(output("a", '"x', true), output("a", '\ufeffy"'), done),
  );
  assert.deepEqual((await client.run("B")).pins.a, ["x\ufeffy"]);
});

test("a done frame in the middle of a value is an error", async (t) => {
  const { client } = await connect(t, answer(output("a", "12", true), done));
  await assert.rejects(client.run("B"), { name: "IncompleteError" });
});

test("each code of the proto keeps its name", async (t) => {
  for (const { number, localName } of wire.ErrorCodeSchema.values.slice(1)) {
    const { client } = await connect(
      t,
      answer({ kind: { case: "error", value: { code: number } } }),
    );
    // This compiles only while the type ErrorCode has them all.
    const code: ErrorCode = localName as Exclude<keyof typeof wire.ErrorCode, "UNSPECIFIED">;
    await assert.rejects(client.run("B"), { code });
  }
});

test("a slow reader gets every output that came before a broken connection", async (t) => {
  const { client } = await connect(t, (call) => {
    for (let n = 0; n < 5; n++) call.write([output("n", `${n}`)]);
    call.emit("error", { code: grpc.status.UNAVAILABLE });
  });
  const seen: unknown[] = [];
  const read = async () => {
    for await (const { value } of client.stream("B")) seen.push(await sleep(20, value));
  };
  await assert.rejects(read, { name: "CallError", status: "UNAVAILABLE", refused: false });
  assert.deepEqual(seen, [0, 1, 2, 3, 4]);
});

test("a server that answers with gRPC's words for no connection was still reached", async (t) => {
  const { client } = await connect(t, (call) => {
    call.emit("error", { code: grpc.status.UNAVAILABLE, details: "No connection established" });
  });
  await assert.rejects(client.run("B"), { status: "UNAVAILABLE", notSent: false });
});

test("a failed run keeps its outputs on the error", async (t) => {
  const failed: Frame = { kind: { case: "error", value: { code: wire.ErrorCode.TIMEOUT } } };
  const { client } = await connect(t, answer(output("a", "1.0"), failed));
  await assert.rejects(client.run("B"), {
    code: "TIMEOUT",
    runId: "r1",
    outputs: [{ name: "a", value: 1, json: "1.0", redacted: false }],
  });
});

test("a reader that stops holds the sender back", async (t) => {
  const piece = [output("a", `"${"x".repeat(100_000)}"`)];
  let sent = 0;
  const { client } = await connect(t, async (call) => {
    for (; sent < 300; sent++) await new Promise((resolve) => call.write(piece, resolve));
    answer(done)(call);
  });
  let count = 0;
  for await (const _ of client.stream("B")) {
    if (count++ > 0) continue;
    for (let before = -1; before !== sent; await sleep(200)) before = sent;
    assert.ok(sent < 100, `${sent} were sent`);
  }
  assert.equal(count, 300);
});

test("returning the iterator cancels a quiet run while a read waits", async (t) => {
  const { client, called, cancelled } = await connect(t, (call) => call.write([started]));
  const iterator = client.stream("B")[Symbol.asyncIterator]();
  const waiting = iterator.next();
  await called;
  await iterator.return?.();
  assert.equal((await waiting).done, true);
  await cancelled;
});

test("closing the client cancels its runs, and refuses new ones", async (t) => {
  const { client, cancelled } = await connect(t, (call) => call.write([started]));
  await assert.rejects(client.run("B", {}, { onStarted: () => client.close() }), /is closed/);
  await cancelled;
  await assert.rejects(client.run("B"), { name: "CallError", status: "CANCELLED" });
});

test("a callback that rejects cancels the run", async (t) => {
  const { client, cancelled } = await connect(t, (call) => call.write([started, heartbeat]));
  const onHeartbeat = () => Promise.reject(new Error("mine"));
  await assert.rejects(client.run("B", {}, { onHeartbeat }), /mine/);
  await cancelled;
});

test("a signal ends the retries with its reason, and keeps no listener", async (t) => {
  const abort = new AbortController();
  const { client } = await connect(t, (call) => {
    const metadata = grpc.Metadata.fromHttp2Headers({ "blockhost-accepted": "false" });
    call.emit("error", { code: grpc.status.UNAVAILABLE, metadata });
    setTimeout(() => abort.abort(new Error("mine")), 30);
  });
  await assert.rejects(client.run("B", {}, { signal: abort.signal }), /mine/);
  await assert.rejects(client.listBlocks({ signal: abort.signal }), /mine/);
  assert.deepEqual(getEventListeners(abort.signal, "abort"), []);
});

test("many calls share one signal without a warning", async (t) => {
  const { client } = await connect(t, answer(done));
  const warn = t.mock.method(process, "emitWarning");
  const { signal } = new AbortController();
  await Promise.all(Array.from({ length: 20 }, () => client.run("B", {}, { signal })));
  assert.equal(warn.mock.callCount(), 0);
});

test("a stream is read once", async (t) => {
  const { client } = await connect(t, answer(done));
  const run = client.stream("B");
  run[Symbol.asyncIterator]();
  assert.throws(() => run[Symbol.asyncIterator](), /only once/);
});

test("wrong settings are named, and a token is never quoted", () => {
  const address = "127.0.0.1:1";
  assert.throws(() => new Client("http://127.0.0.1:1"), /HOST:PORT or unix:PATH/);
  assert.throws(() => new Client(address, { keepaliveMs: 0 }), /keepaliveMs/);
  assert.throws(() => new Client(address, { resumeForMs: Number.NaN }), /resumeForMs/);
  assert.throws(() => new Client(address).attach("key", { skipOutputs: 1.5 }), /skipOutputs/);
  assert.throws(() => new Client(address, { tls: { ca: "ca.pem" } }), /PEM contents/);
  assert.throws(() => new Client(address, { tls: { cert: "-----BEGIN " } }), /both/);
  assert.throws(() => new Client(address, { token: "se\ncret" }), {
    message: "the token must be one line of printable ASCII",
  });
});
