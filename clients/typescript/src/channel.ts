// Opens a gRPC channel from an address and ClientOptions.

import { isIP } from "node:net";
import { checkServerIdentity } from "node:tls";
import * as grpc from "@grpc/grpc-js";
import type { ClientOptions, TlsOptions } from "./types.js";

const CHANNEL_DEFAULTS = {
  // Connect directly, so that $http_proxy never receives a call or its token.
  "grpc.enable_http_proxy": 0,
  // A retry policy from DNS could run a block twice.
  "grpc.service_config_disable_resolution": 1,
  // gRPC would wait up to two minutes before it notices a restarted host.
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 2000,
  // Notices a host that vanished during a quiet run.
  "grpc.keepalive_time_ms": 60_000,
};

export function openChannel(address: string, options: ClientOptions): grpc.Client {
  const host = hostOf(address);
  const [credentials, tlsOptions] = options.tls
    ? secure(host, options.tls === true ? {} : options.tls)
    : [grpc.credentials.createInsecure(), {}];
  // With no scheme, a host that is called "dns" or "ipv4" would be read as one.
  const target = address.startsWith("unix:") ? address : `dns:${address}`;
  return new grpc.Client(target, credentials, {
    ...CHANNEL_DEFAULTS,
    ...tlsOptions,
    ...options.channelOptions,
  });
}

function hostOf(address: string): string {
  if (/^unix:./.test(address)) return "localhost";
  const match = /^(?:\[([^\]]+)\]|([^\s:/]+)):\d+$/.exec(address);
  const host = match?.[1] ?? match?.[2];
  if (!host) {
    throw new TypeError(
      `the address must be HOST:PORT or unix:PATH, not ${JSON.stringify(address)}`,
    );
  }
  return host;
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
