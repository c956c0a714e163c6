// Chooses the HTTP proxy for a host. gRPC's own choice reads only lowercase variables, cannot be
// given a URL, and would send even loopback traffic to the proxy.

import { BlockList, isIP } from "node:net";

const LOOPBACK = ["localhost", "127.0.0.0/8", "::1"];

/** Returns the proxy that the option `proxy` means for this host, or undefined for none. */
export function proxyFor(host: string, option: string): URL | undefined {
  if (option === "none") return undefined;
  if (option !== "environment") {
    return parse(option, 'proxy must be "none", "environment" or a URL such as http://proxy:3128');
  }
  const { env } = process;
  const url = (env.https_proxy || env.HTTPS_PROXY)?.trim();
  const direct = [...LOOPBACK, ...(env.no_proxy || env.NO_PROXY || "").split(/[\s,]+/)];
  if (!url || direct.some((entry) => covers(entry.toLowerCase(), host.toLowerCase()))) {
    return undefined;
  }
  const complaint = "HTTPS_PROXY must be a URL such as http://proxy:3128";
  return parse(url.includes("://") ? url : `http://${url}`, complaint);
}

// No error quotes the URL, because it may hold a password.
function parse(text: string, complaint: string): URL {
  if (!/^http:\/\/[^/\s]+\/?$/.test(text) || !URL.canParse(text)) throw new TypeError(complaint);
  return new URL(text);
}

/** Whether an entry of NO_PROXY, which is "*", a domain, an address or a network, has the host. */
function covers(entry: string, host: string): boolean {
  if (entry === "*") return true;
  const version = isIP(host);
  if (!version) {
    const domain = entry.replace(/^\*?\./, "");
    return domain !== "" && `.${host}`.endsWith(`.${domain}`);
  }
  const [family, width] = version === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  const [, address = "", prefix = width] = /^([^/]+)(?:\/(\d+))?$/.exec(entry) ?? [];
  if (isIP(address) !== version || Number(prefix) > width) return false;
  const network = new BlockList();
  network.addSubnet(address, Number(prefix), family);
  return network.check(host, family);
}
