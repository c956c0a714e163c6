// Calls the awkward blocks through their generated bindings.
import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { Client } from "blockhost-client";
import * as blocks from "./awkward/blocks.gen.js";
import * as stale from "./stale/blocks.gen.js";

const client = new Client(process.env.ADDRESS);

const bare = await blocks.runMirror(client, { type: "", tags: [], count: undefined });
assert.deepEqual(bare.pins.given, [["tags", "type"]]);
assert.equal(bare.pins.result?.[0]?.count, 7);

const sent = {
  type: "a",
  tags: ["b"],
  count: 9007199254740993n,
  flag: false,
  mood: "名前 🙂",
  level: 9007199254740993n,
  either: 1.5,
  formula: { op: "+", left: { op: "*", left: 2n ** 70n } },
  settings: { retries: null, blob: "AA==" },
  pair: ["b", 2],
  scores: { "very good": 0.5 },
} satisfies blocks.MirrorInput;
const pets = [{ kind: "dog", name: "Rex" }] as const;
const odd = { 'a,"b`': "odd", "-": 5, more: true };
const full = await blocks.runMirror(client, { ...sent, pets, odd, data: Uint8Array.of(251, 255) });
const values = full.pins.result?.[0];
assert.deepEqual({ ...values, ...sent }, values);
assert.deepEqual({ ...values?.odd, ...odd }, values?.odd);
assert.deepEqual(full.pins.pet, pets);
assert.deepEqual(full.pins.raw, ["+/8="]);

const seen: (string | blocks.Integer)[] = [];
for await (const output of blocks.streamPower(client, { exponent: 70 })) {
  seen.push(output.name === "tree" ? output.value.label : output.value);
}
assert.deepEqual(seen, ["first", 2n ** 70n]);

const outcomes: unknown[] = [];
const keys = [{ credentials: "acme-key" }, { credentials: "nobody" }];
for await (const item of blocks.batchKeyLength(client, keys, { approved: true })) {
  outcomes[item.index] = item.error?.code ?? item.pins.length;
}
assert.deepEqual(outcomes, [[12], "CREDENTIAL_NOT_FOUND"]);

// An inline credential takes the place of an id, and a key keeps the run.
const credentials = { provider: "acme", type: "api_key", api_key: "an-inline-key-123" };
const keyed = { inlineCredentials: { credentials }, idempotencyKey: "ts-inline", approved: true };
assert.deepEqual((await blocks.runKeyLength(client, {}, keyed)).pins.length, [17]);
assert.equal((await blocks.runKeyLength(client, {}, keyed)).attached, true);
const lengths: blocks.Integer[] = [];
for await (const { value } of client.attach<blocks.KeyLengthOutput>(keyed.idempotencyKey)) {
  lengths.push(value);
}
assert.deepEqual(lengths, [17]);

const { ref: first } = await client.putFile(Buffer.from("a"));
const { pins } = await blocks.runJoinFiles(client, { first, last: "data:,b" });
const nested = { first, more: pins.joined, attachment: pins.attachment?.[0] };
const [joined] = (await blocks.runJoinFiles(client, nested)).pins.joined ?? [];
assert.ok(joined);
assert.equal(await text(await client.streamFile(joined)), "aabab");

assert.deepEqual((await blocks.runFree(client)).pins.surprise, ["text"]);

await assert.rejects(stale.runPower(client, { exponent: 3 }), { code: "SCHEMA_MISMATCH" });
const unpinned = await stale.runPower(client, { exponent: 3 }, { schemaDigest: "" });
assert.deepEqual(unpinned.pins.power, [8]);

client.close();
console.log("all passed");
