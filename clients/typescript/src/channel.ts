// Opens a gRPC channel from an address and ClientOptions.

import { isIP } from "node:net";
import { unescape as percentDecode } from "node:querystring";
import { checkServerIdentity } from "node:tls";
import * as grpc from "@grpc/grpc-js";
import { proxyFor } from "./proxy.js";
import type { ClientOptions, TlsOptions } from "./types.js";

const CHANNEL_DEFAULTS = {
  // Only the option `proxy` chooses a proxy, so $http_proxy never receives a call or its token.
  "grpc.enable_http_proxy": 0,
  // A retry policy from DNS could run a block twice.
  "grpc.service_config_disable_resolution": 1,
  // gRPC would wait up to two minutes before it notices a restarted host.
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 2000,
};

const DEFAULT_KEEPALIVE_MS = 60_000;
const LONGEST_PING_MS = 20_000;
const BALANCED = {
  "grpc.service_config": JSON.stringify({ loadBalancingConfig: [{ round_robin: {} }] }),
};

export function openChannel(address: string, options: ClientOptions): grpc.Client {
  const { host, hostAndPort } = parseAddress(address);
  const [credentials, tlsOptions] = options.tls
    ? secure(host, options.tls === true ? {} : options.tls)
    : [grpc.credentials.createInsecure(), {}];
  const proxy = proxyFor(host, options.proxy ?? "none");
  const [target, proxyOptions] = hostAndPort ? route(hostAndPort, proxy) : [address, {}];
  return new grpc.Client(target, credentials, {
    ...CHANNEL_DEFAULTS,
    ...keepalive(options.keepaliveMs ?? DEFAULT_KEEPALIVE_MS),
    ...(options.balance ? BALANCED : {}),
    ...proxyOptions,
    ...tlsOptions,
    ...options.channelOptions,
  });
}

/** A unix socket has no `hostAndPort`. */
function parseAddress(address: string): { host: string; hostAndPort?: string } {
  if (/^unix:./.test(address)) return { host: "localhost" };
  const hostAndPort = `${address}`.replace(/^dns:\/\/\//, "");
  const match = /^(?:\[([^\]]+)\]|([^\s:/]+)):\d+$/.exec(hostAndPort);
  const host = match?.[1] ?? match?.[2];
  if (!host) {
    const forms = "HOST:PORT, dns:///HOST:PORT or unix:PATH";
    throw new TypeError(`the address must be ${forms}, not ${JSON.stringify(address)}`);
  }
  return { host, hostAndPort };
}

/** Returns what to connect to, and the options that lead on from a proxy to the host. */
function route(hostAndPort: string, proxy: URL | undefined): [string, grpc.ChannelOptions] {
  // With no scheme, a host that is called "dns" or "ipv4" would be read as one.
  const target = `dns:${hostAndPort}`;
  if (!proxy) return [target, {}];
  const options: grpc.ChannelOptions = {
    "grpc.http_connect_target": target,
    "grpc.default_authority": hostAndPort,
  };
  if (proxy.username) {
    options["grpc.http_connect_creds"] = percentDecode(`${proxy.username}:${proxy.password}`);
  }
  return [`dns:${proxy.hostname}:${proxy.port || 80}`, options];
}

/** Returns the options with which gRPC notices a host that froze or vanished during a quiet run. */
function keepalive(milliseconds: number): grpc.ChannelOptions {
  if (!(milliseconds > 0)) throw new TypeError("keepaliveMs must be a positive number");
  // Node would fire a longer timer at once.
  const interval = Math.ceil(Math.min(milliseconds, 2 ** 31 - 1));
  return {
    "grpc.keepalive_time_ms": interval,
    "grpc.keepalive_timeout_ms": Math.min(interval, LONGEST_PING_MS),
  };
}

function secure(host: string, tls: TlsOptions): [grpc.ChannelCredentials, grpc.ChannelOptions] {
  if (!tls.cert !== !tls.key) throw new TypeError("mutual TLS needs both tls.cert and tls.key");
  const name = tls.serverName ?? host;
  const credentials = grpc.credentials.createSsl(
    pem(tls, "ca"),
    pem(tls, "key"),
    pem(tls, "cert"),
    {
      checkServerIdentity: (_announced, certificate) => checkServerIdentity(name, certificate),
    },
  );
  // This name is only announced to the server, and Node objects to an IP address there.
  return [credentials, { "grpc.ssl_target_name_override": isIP(name) ? "localhost" : name }];
}

function pem(tls: TlsOptions, field: "ca" | "cert" | "key"): Buffer | null {
  const value = tls[field];
  if (value === undefined) return null;
  const contents = Buffer.from(value);
  if (!contents.includes("-----BEGIN ")) {
    throw new TypeError(`tls.${field} must be PEM contents; read a file with readFileSync(path)`);
  }
  return contents;
}

export function metadataFor(token: string | undefined): grpc.Metadata {
  const metadata = new grpc.Metadata();
  const trimmed = token?.trim();
  if (!trimmed) return metadata;
  // gRPC's own error would quote the token.
  if (/[^ -~]/.test(trimmed)) throw new TypeError("the token must be one line of printable ASCII");
  metadata.set("authorization", `Bearer ${trimmed}`);
  return metadata;
}
