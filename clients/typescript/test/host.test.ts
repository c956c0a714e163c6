// Children that misbehave. The conformance table starts and stops a real host.

import assert from "node:assert/strict";
import { test } from "node:test";
import { type HostOptions, startHost } from "blockhost-client";

function script(source: string): HostOptions {
  return { command: ["sh", "-c", source, "sh"], onLog: () => {} };
}

test("a missing program is named, with the remedy", async () => {
  await assert.rejects(
    startHost([], { command: ["/nonexistent/blockhost"] }),
    /^StartError: cannot start \/nonexistent\/blockhost .* PATH/,
  );
});

test("a child that exits is reported with its status and its log", async () => {
  await assert.rejects(
    startHost(["--listen=unix:a b"], script('printf "[%s]" "$@" >&2; exit 2')),
    /status 2 before it was ready\n\[serve]\[--exit-with-stdin]\[--listen=unix:a b]$/,
  );
});

test("a child that is never ready is given up", async () => {
  const options = { ...script("exec sleep 600"), timeoutMs: 50 };
  await assert.rejects(startHost([], options), /not ready after 50 ms/);
});

test("other output is passed over, and a child that will not stop is killed", async () => {
  const ready = String.raw`{\"ready\": true, \"listen\": [\"unix:x\"], \"pid\": $$}`;
  const host = await startHost([], script(`echo null; echo hi; echo "${ready}"; exec sleep 600`));
  assert.equal(host.address, "unix:x");
  await host.stop(50);
  assert.throws(() => process.kill(host.pid, 0), { code: "ESRCH" });
  await host.stop();
});
