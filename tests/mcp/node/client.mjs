// Calls the test blocks through the official TypeScript client, which checks every result against
// the tool's output schema. The arguments are a scratch folder, and then a URL or a command.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { LoggingMessageNotificationSchema } from "@modelcontextprotocol/sdk/types.js";

const [folder, command, ...args] = process.argv.slice(2);
const patient = { timeout: 120_000 };
const client = new Client({ name: "test", version: "1" });
const errors = [];
const logs = [];
client.onerror = (error) => errors.push(error.message);
client.setNotificationHandler(LoggingMessageNotificationSchema, ({ params }) => {
  logs.push(params.data);
});
await client.connect(
  command.startsWith("http:")
    ? new StreamableHTTPClientTransport(new URL(command))
    : new StdioClientTransport({ command, args }),
  patient,
);
const call = (name, value, options) =>
  client.callTool({ name, arguments: { value } }, undefined, { ...patient, ...options });

const { tools } = await client.listTools(undefined, patient);
assert(tools.some((tool) => tool.name === "Typed" && tool.outputSchema));
assert.deepEqual((await call("Typed")).structuredContent.pair, [[1, "a"]]);
assert.deepEqual((await call("Unchecked")).structuredContent.undeclared, [1]);
assert.equal((await call("Fails")).isError, true);
assert.equal((await call("Files", [["dot.png", null, 1]])).content.at(-1).type, "image");
await assert.rejects(call("Unapproved"), /--approve/);

// The largest result of the default limit must fit this client's buffer, however it is escaped.
const quotes = '"'.repeat(1_570_000);
assert.equal((await call("Echo", [quotes])).structuredContent.value[0], quotes);

await call("Noisy");
while (!logs.includes("a warning")) await sleep(10);

assert.deepEqual(errors, []);

// This call is cancelled by its first report of progress.
const stop = new AbortController();
const waiting = { signal: stop.signal, onprogress: () => stop.abort() };
await assert.rejects(call("Waits", `${folder}/ended`, waiting), /abort/i);
while (!existsSync(`${folder}/ended`)) await sleep(10);

await client.close();
console.log("passed");
