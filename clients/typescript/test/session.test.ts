// What the conformance table cannot see of a session: its messages, and how it is closed.

import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { type TestContext, test } from "node:test";
import { promisify } from "node:util";
import { create, fromBinary, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import { Client } from "blockhost-client";
import * as wire from "blockhost-client/v1";

type Frame = MessageInitShape<typeof wire.FrameSchema>;
type Response = MessageInitShape<typeof wire.SessionResponseSchema>;

const started: Frame = { kind: { case: "started", value: { runId: "r1" } } };
const output: Frame = { kind: { case: "output", value: { name: "a", valueJson: "1" } } };
const done: Frame = { kind: { case: "done", value: {} } };

const SERVICE = "/blockhost.v1.BlockService";

function serveRun(call: grpc.ServerWritableStream<string, Uint8Array>): void {
  const response = create(wire.RunResponseSchema, { frames: [started, output, done] });
  call.write(toBinary(wire.RunResponseSchema, response));
  call.end();
}

/**
 * A client of a server that answers each start with an output, and ends every run except those of
 * the block "Quiet". It emits "cancel" and "end", and "cancelled" if a call of its is cancelled.
 * Without sessions, it serves only Run.
 */
async function connect(
  t: TestContext,
  { endsCalls = true, sessions = true, balance = false } = {},
) {
  const server = new grpc.Server();
  const events = new EventEmitter();
  const messages: wire.SessionCommand[][] = [];
  const handle = (call: grpc.ServerDuplexStream<wire.SessionRequest, Response>) => {
    call.write({});
    call.on("data", ({ commands }: wire.SessionRequest) => {
      messages.push(commands);
      for (const { id, kind } of commands) {
        if (kind.case === "cancel") events.emit("cancel");
        if (kind.case !== "start") continue;
        const frames = kind.value.block === "Quiet" ? [started, output] : [started, output, done];
        call.write({ events: [{ id, frames }] });
      }
    });
    call.on("cancelled", () => events.emit("cancelled"));
    call.on("end", () => {
      events.emit("end");
      if (endsCalls) call.end();
    });
  };
  const encode = (response: Response) =>
    Buffer.from(toBinary(wire.SessionResponseSchema, create(wire.SessionResponseSchema, response)));
  const decode = (bytes: Buffer) => fromBinary(wire.SessionRequestSchema, bytes);
  if (sessions) server.register(`${SERVICE}/Session`, handle, encode, decode, "bidi");
  else server.register(`${SERVICE}/Run`, serveRun, Buffer.from, String, "serverStream");
  const insecure = grpc.ServerCredentials.createInsecure();
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", insecure);
  const client = new Client(`127.0.0.1:${port}`, { multiplex: true, balance });
  t.after(() => {
    client.close();
    server.forceShutdown();
  });
  const kinds = () => messages.map((commands) => commands.map(({ kind }) => kind.case));
  return { client, events, kinds };
}

test("runs that start together share one message", async (t) => {
  const { client, kinds } = await connect(t);
  await Promise.all(Array.from({ length: 100 }, () => client.run("B")));
  assert.deepEqual(kinds(), [Array(100).fill("start")]);
});

test("a message takes no more starts once it has 1 MiB", async (t) => {
  const { client, kinds } = await connect(t);
  const input = { text: "x".repeat(600_000) };
  await Promise.all(Array.from({ length: 5 }, () => client.run("B", input)));
  assert.deepEqual(kinds(), [["start", "start"], ["start", "start"], ["start"]]);
});

test("a run that is aborted or overdue before it is written is never sent", async (t) => {
  const { client, kinds } = await connect(t);
  const abort = new AbortController();
  const aborted = client.run("B", {}, { signal: abort.signal });
  abort.abort(new Error("mine"));
  await Promise.all([
    assert.rejects(aborted, /mine/),
    assert.rejects(client.run("B", {}, { deadline: new Date(0) }), { status: "DEADLINE_EXCEEDED" }),
    client.run("B", {}, { deadline: new Date("9999-01-01") }),
  ]);
  assert.deepEqual(kinds(), [["start"]]);
});

test("a signal cancels a run whose reader is busy", async (t) => {
  const { client, events } = await connect(t);
  const abort = new AbortController();
  const outputs = client.stream("Quiet", {}, { signal: abort.signal })[Symbol.asyncIterator]();
  await outputs.next();
  abort.abort(new Error("mine"));
  await once(events, "cancel");
  await assert.rejects(outputs.next(), /mine/);
});

test("closing the client cancels its runs", async (t) => {
  const { client, events } = await connect(t);
  const stopped = Promise.race([once(events, "cancel"), once(events, "cancelled")]);
  await assert.rejects(client.run("Quiet", {}, { onStarted: () => client.close() }), /is closed/);
  await stopped;
});

test("an idle session is closed, and the next run opens another", async (t) => {
  const { client, events } = await connect(t);
  const closed = Promise.race([once(events, "end"), once(events, "cancelled")]);
  await Promise.all([client.run("B"), closed]);
  assert.deepEqual((await client.run("B")).pins.a, [1]);
});

test("an idle session that the host does not end is cancelled", async (t) => {
  const { client, events } = await connect(t, { endsCalls: false });
  const [, { pins }] = await Promise.all([once(events, "cancelled"), client.run("B")]);
  assert.deepEqual(pins.a, [1]);
});

test("a client that balances learns from any session that the host has none", async (t) => {
  const { client } = await connect(t, { sessions: false, balance: true });
  const results = await Promise.all(Array.from({ length: 40 }, () => client.run("B")));
  for (const { pins } of results) assert.deepEqual(pins.a, [1]);
});
