// The host's HTTP API. Addresses are relative, so the page also works below a proxy's prefix.

import { type Json, type JsonObject, parse, writeLine } from "./json";
import type { Schema } from "./schema";
import { session } from "./session";

export interface CredentialField {
  name: string;
  providers: string[];
  types: string[];
  scopes: string[];
  required: boolean;
  discriminator: string;
  discriminator_mapping: Record<string, string>;
}

export interface Block {
  id: string;
  name: string;
  description: string;
  categories: string[];
  input_schema: Schema;
  output_schema: Schema;
  credential_fields: CredentialField[];
  is_sensitive_action: boolean;
  disabled: boolean;
}

export interface LoadFailure {
  path: string;
  line: number;
  block: string;
  message: string;
}

export interface Catalog {
  blocks: Block[];
  load_failures: LoadFailure[];
  /** Changes at every reload of the host. */
  version: string;
}

export interface Credential {
  id: string;
  provider: string;
  type: string;
  title: string;
  scopes: string[];
  owner: string;
}

/** What a gRPC client needs to know to reach the host. */
export interface Connection {
  address: string;
  tls: boolean;
}

export interface FileInfo {
  name: string;
  media_type: string;
  size: number;
}

/** The host did not accept a call. */
export class Refusal extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Refusal ? error.message : "The host does not answer.";
}

let token = session.get("token") ?? "";

export function setToken(text: string): void {
  token = text;
  session.set("token", text);
}

export function hasToken(): boolean {
  return token !== "";
}

async function call(path: string, options: RequestInit = {}): Promise<Response> {
  const headers = new Headers(options.headers);
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(path, { ...options, headers, cache: "no-store" });
  if (response.ok || response.status === 304) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Refusal(
    error?.code ?? `HTTP ${response.status}`,
    error?.message ?? `The host answered with the status ${response.status}.`,
  );
}

async function read<T>(response: Response): Promise<T> {
  return parse(await response.text()) as T;
}

/** Returns the catalogue, or undefined if it still has this version. */
export async function getCatalog(version: string): Promise<Catalog | undefined> {
  const response = await call("v1/blocks", {
    headers: version ? { "If-None-Match": version } : {},
  });
  if (response.status === 304) return undefined;
  return { ...(await read<Catalog>(response)), version: response.headers.get("ETag") ?? "" };
}

export async function getCredentials(block: string): Promise<Credential[]> {
  const response = await call(`v1/credentials?${new URLSearchParams({ block })}`);
  return (await read<{ credentials: Credential[] }>(response)).credentials;
}

export async function getFixtureInputs(block: string): Promise<JsonObject[]> {
  return read(await call(`page/fixtures/${encodeURIComponent(block)}`));
}

export async function getConnection(): Promise<Connection> {
  return read(await call("page/connection"));
}

export function runPath(block: string): string {
  return `v1/blocks/${encodeURIComponent(block)}/run`;
}

/** Starts a run, and returns the response whose body is its event stream. */
export function startRun(block: string, request: Json, signal: AbortSignal): Promise<Response> {
  const headers = { "Content-Type": "application/json", Accept: "text/event-stream" };
  return call(runPath(block), { method: "POST", headers, body: writeLine(request), signal });
}

export const FILE_REFERENCE = /^bhfile_[0-9a-f]{32}$/;

export function filePath(ref: string): string {
  return `v1/files/${ref}`;
}

/** Stores a file on the host, and returns its reference. */
export async function putFile(file: File): Promise<string> {
  const path = `v1/files?${new URLSearchParams({ name: file.name })}`;
  const headers = { "Content-Type": file.type || "application/octet-stream" };
  const response = await call(path, { method: "POST", headers, body: file });
  return (await read<{ ref: string }>(response)).ref;
}

export async function getFileInfo(ref: string): Promise<FileInfo> {
  const { headers } = await call(filePath(ref), { method: "HEAD" });
  const name = headers.get("Content-Disposition")?.match(/filename\*=UTF-8''([^;]*)$/)?.[1];
  return {
    name: decodeURIComponent(name ?? "file"),
    media_type: headers.get("Content-Type") ?? "",
    size: Number(headers.get("Content-Length")),
  };
}

export async function getFile(ref: string): Promise<Blob> {
  return (await call(filePath(ref))).blob();
}
