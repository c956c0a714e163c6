// JSON that loses no digit. The built-in reader rounds large integers, and reads 1.0 as 1.
//
// A number that JavaScript would not write back as it was read is kept as a string with a random
// mark in front. An object would be clearer, but the form library copies and merges objects.

export type Json = null | boolean | number | string | Json[] | JsonObject;
/** A member that is `undefined` is absent. The form leaves those behind when a field is emptied. */
export type JsonObject = { [key: string]: Json | undefined };

const MARK = `mark ${crypto.getRandomValues(new Uint32Array(4)).join("")} `;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;

/** Returns the number that the text spells, or undefined if it is not a JSON number. */
export function readNumber(text: string): Json | undefined {
  if (!NUMBER.test(text)) return undefined;
  return String(Number(text)) === text ? Number(text) : MARK + text;
}

/** Returns the digits of a number, or undefined for any other value. */
export function digitsOf(value: unknown): string | undefined {
  if (typeof value === "number") return String(value);
  return typeof value === "string" && value.startsWith(MARK) ? value.slice(MARK.length) : undefined;
}

export function isText(value: unknown): value is string {
  return typeof value === "string" && !value.startsWith(MARK);
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Returns an object's own member, so that a key such as "constructor" is like any other. */
export function member<T>(object: { [key: string]: T } | undefined, key: string): T | undefined {
  return object && Object.hasOwn(object, key) ? object[key] : undefined;
}

export function entriesOf(object: JsonObject): [string, Json][] {
  return Object.entries(object).filter((entry): entry is [string, Json] => entry[1] !== undefined);
}

/** Returns the key under which a member is kept. The form library would drop "__proto__". */
export function keptKey(key: string): string {
  return key === "__proto__" ? MARK : key;
}

export function writtenKey(key: string): string {
  return key === MARK ? "__proto__" : key;
}

/** Like `JSON.parse`, but every number keeps its digits. */
export function parse(text: string): Json {
  return JSON.parse(text, (_key, value, context?: { source: string }) => {
    if (typeof value === "number" && context) return readNumber(context.source);
    if (!isObject(value) || !Object.hasOwn(value, "__proto__")) return value;
    return Object.fromEntries(entriesOf(value).map(([key, item]) => [keptKey(key), item]));
  });
}

/** Returns whether this browser shows `parse` the text of a number. */
export function canKeepDigits(): boolean {
  return digitsOf(parse("1.0")) === "1.0";
}

/** How a language writes the parts of a value. */
export interface Notation {
  scalar(value: null | boolean | number | string): string;
  key(key: string): string;
  /** One level of indentation. With "", the whole value takes one line. */
  indent: string;
}

export const JSON_NOTATION: Notation = {
  scalar: (value) => digitsOf(value) ?? JSON.stringify(value),
  key: (key) => JSON.stringify(key),
  indent: "  ",
};

/** Writes a value as indented JSON, or in another notation. */
export function write(value: Json, notation = JSON_NOTATION, margin = ""): string {
  if (typeof value !== "object" || value === null) return notation.scalar(value);
  const inner = margin + notation.indent;
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const parts = Array.isArray(value)
    ? Array.from(value, (item) => write(item ?? null, notation, inner))
    : entriesOf(value).map(
        ([key, item]) => `${notation.key(writtenKey(key))}: ${write(item, notation, inner)}`,
      );
  const line = `${open}${parts.join(", ")}${close}`;
  if (!notation.indent || (line.length <= 44 && !line.includes("\n"))) return line;
  return `${open}\n${inner}${parts.join(`,\n${inner}`)}\n${margin}${close}`;
}

export function writeLine(value: Json): string {
  return write(value, { ...JSON_NOTATION, indent: "" });
}

/** Indents JSON text, which may be cut short. Parsing it would reorder keys that are numbers. */
export function indented(text: string): string {
  const isShort = text.length <= 60;
  let depth = 0;
  const newLine = () => (isShort ? "" : `\n${"  ".repeat(depth)}`);
  return text.replace(/"(?:[^"\\]|\\.)*"?|\[\]|\{\}|[[\]{},:]|\s+/g, (token) => {
    if (token === "[" || token === "{") {
      depth++;
      return token + newLine();
    }
    if (token === "]" || token === "}") {
      depth--;
      return newLine() + token;
    }
    if (token === ",") return `,${newLine() || " "}`;
    return token === ":" ? ": " : token.trim();
  });
}
