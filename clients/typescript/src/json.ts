// JSON that loses nothing. The built-in reader rounds large integers, and the built-in writer
// turns NaN into null, which the host would read as "use the default".

import { randomUUID } from "node:crypto";

/** A parsed value. An integer beyond `Number.MAX_SAFE_INTEGER` is a bigint. */
export type JsonValue =
  null | boolean | number | bigint | string | JsonValue[] | { [key: string]: JsonValue };

/** JSON text that is sent as written, such as `1.0`. It can be a whole input or any part of one. */
export class RawJson {
  constructor(readonly text: string) {}
}

const MAX_DEPTH = 128;
// Every integer of 15 digits is safe.
const MAY_BE_UNSAFE = /\d{16}/;
const LONE_SURROGATE = /\p{Surrogate}/gu;

/** Like `JSON.parse`, but an integer that a number cannot hold becomes a bigint. */
export function parseJson(text: string): JsonValue {
  const value = JSON.parse(text);
  if (typeof value === "string" || !MAY_BE_UNSAFE.test(text)) return value;
  // Node 20 shows a reviver no source text, so the integers pass through it as marked strings.
  const mark = randomUUID();
  const marked = quoteUnsafeIntegers(text, mark);
  if (marked.length === text.length) return value;
  return JSON.parse(marked, (_key, item) =>
    typeof item === "string" && item.startsWith(mark) ? BigInt(item.slice(mark.length)) : item,
  );
}

function quoteUnsafeIntegers(validJson: string, mark: string): string {
  const tokens = /"|-?\d[\d.eE+-]*/g;
  let result = "";
  let copied = 0;
  for (let match = tokens.exec(validJson); match; match = tokens.exec(validJson)) {
    const [token] = match;
    if (token === '"') {
      tokens.lastIndex = endOfString(validJson, tokens.lastIndex);
    } else if (/^-?\d{16,}$/.test(token) && !Number.isSafeInteger(Number(token))) {
      result += `${validJson.slice(copied, match.index)}"${mark}${token}"`;
      copied = tokens.lastIndex;
    }
  }
  return result + validJson.slice(copied);
}

// This is a loop, because a regular expression runs out of stack on a string of many megabytes.
function endOfString(text: string, start: number): number {
  let at = start;
  while (text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
  return at + 1;
}

/**
 * Like `JSON.stringify`, but a bigint is written as an integer, a `Uint8Array` as base64, a `Set`
 * as an array, a `Map` as an object and a `RawJson` as its text.
 *
 * @throws TypeError for what JSON cannot hold, such as NaN or a function.
 */
export function stringifyJson(value: unknown): string {
  // RawJson that is the whole value is not parsed here, because the host validates it.
  return value instanceof RawJson ? escapeSurrogates(value.text) : write(value, []);
}

function write(value: unknown, path: string[]): string {
  if (typeof value === "bigint") return value.toString();
  if (typeof value === "number" && !Number.isFinite(value)) throw unwritable(`${value}`, path);
  if (value === null || ["string", "number", "boolean"].includes(typeof value)) {
    return JSON.stringify(value);
  }
  if (typeof value !== "object") throw unwritable(`a value of type ${typeof value}`, path);
  if (path.length > MAX_DEPTH) {
    throw unwritable(`a cycle, or nesting deeper than ${MAX_DEPTH} levels,`, path.slice(0, 8));
  }
  return writeObject(value, path);
}

function writeObject(value: object, path: string[]): string {
  if (value instanceof RawJson) return writeRaw(value, path);
  if (value instanceof Uint8Array) return `"${Buffer.from(value).toString("base64")}"`;
  if (value instanceof Date && Number.isNaN(value.getTime())) {
    throw unwritable("an invalid Date", path);
  }
  if ("toJSON" in value && typeof value.toJSON === "function") return write(value.toJSON(), path);
  if (Array.isArray(value) || value instanceof Set) {
    return `[${Array.from(value, (item, index) => writeMember(`${index}`, item ?? null, path))}]`;
  }
  const members = entriesOf(value, path)
    .filter(([, item]) => item !== undefined)
    .map(([key, item]) => `${JSON.stringify(`${key}`)}:${writeMember(`${key}`, item, path)}`);
  return `{${members}}`;
}

function entriesOf(value: object, path: string[]): [unknown, unknown][] {
  if (value instanceof Map) return [...value];
  // A forgotten `await` would otherwise be sent as {}, and so would an ArrayBuffer or a Blob.
  const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (kind !== "Object") throw unwritable(`a value of type ${kind}`, path);
  return Object.entries(value);
}

function writeMember(key: string, item: unknown, path: string[]): string {
  path.push(key);
  const text = write(item, path);
  path.pop();
  return text;
}

function writeRaw({ text }: RawJson, path: string[]): string {
  try {
    // Text such as `1,"admin":true` must not add to the object around it.
    JSON.parse(text);
  } catch {
    throw unwritable("a RawJson that is not one JSON value", path);
  }
  return escapeSurrogates(text);
}

// UTF-8 encoding would turn a lone surrogate into U+FFFD. As an escape, the host refuses it.
function escapeSurrogates(text: string): string {
  return text.replace(LONE_SURROGATE, (unit) => `\\u${unit.charCodeAt(0).toString(16)}`);
}

function unwritable(what: string, path: string[]): TypeError {
  const pointer = path.map((key) => `/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
  return new TypeError(`${what} at ${pointer || "the top"} cannot be written as JSON`);
}
