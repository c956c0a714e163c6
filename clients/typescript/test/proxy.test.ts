import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { Client } from "blockhost-client";
import { proxyFor } from "../dist/proxy.js";

function setProxyVariables(variables: Record<string, string>): void {
  for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) delete process.env[name];
  Object.assign(process.env, variables);
}

test("the environment's proxy leaves out loopback and what NO_PROXY lists", () => {
  const NO_PROXY = "corp.test, .Other.test,,192.0.2.0/24,2001:db8::1,198.51.100.0/99,";
  setProxyVariables({ HTTPS_PROXY: "proxy.test:3128", NO_PROXY });
  const direct = "localhost 127.0.0.9 ::1 corp.test A.Corp.test a.other.test 192.0.2.7 2001:db8::1";
  for (const host of direct.split(" ")) assert.equal(proxyFor(host, "environment"), undefined);
  for (const host of ["notcorp.test", "127.test", "198.51.100.1", "2001:db8::2"]) {
    assert.equal(proxyFor(host, "environment")?.host, "proxy.test:3128");
  }
  assert.equal(proxyFor("pool.test", "none"), undefined);
  process.env.no_proxy = "*";
  assert.equal(proxyFor("pool.test", "environment"), undefined);
});

test("a wrong proxy is refused, and its password is never quoted", () => {
  const wrong = "socks5://user:secret@proxy.test";
  setProxyVariables({ https_proxy: wrong });
  assert.throws(() => proxyFor("pool.test", "environment"), {
    message: "HTTPS_PROXY must be a URL such as http://proxy:3128",
  });
  assert.throws(() => new Client("127.0.0.1:1", { proxy: wrong }), {
    message: 'proxy must be "none", "environment" or a URL such as http://proxy:3128',
  });
});

test("a proxy gets its password, and a call that it turns away was not sent", async (t) => {
  const proxy = createServer().listen(0, "127.0.0.1");
  await once(proxy, "listening");
  const asked = new Set<string>();
  proxy.on("connect", ({ url, headers }, socket) => {
    asked.add(`${url} ${headers["proxy-authorization"]}`);
    socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
  });
  const { port } = proxy.address() as AddressInfo;
  const client = new Client("dns:///pool.test:1", { proxy: `http://me:a%40b@127.0.0.1:${port}` });
  t.after(() => {
    client.close();
    proxy.close();
  });
  await assert.rejects(client.listBlocks(), { status: "UNAVAILABLE", notSent: true });
  assert.deepEqual([...asked], [`pool.test:1 Basic ${btoa("me:a@b")}`]);
});
