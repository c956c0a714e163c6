import { digitsOf, type Json, type JsonObject, type Notation, write } from "../json";

/** All that a snippet says. It holds neither the token nor a secret. */
export interface Call {
  block: string;
  input: JsonObject;
  credentials: [field: string, id: string][];
  /** The owner of the credentials, or "". */
  user: string;
  approved: boolean;
  /** The HTTP address that runs the block. */
  url: string;
  /** The gRPC address. */
  address: string;
  tls: boolean;
  needsToken: boolean;
}

export const TOKEN_VARIABLE = "BLOCKHOST_TOKEN";

/** Writes each UTF-16 unit of the text as \uXXXX. */
export function escaped(text: string): string {
  return text.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * Returns a string literal that JSON, Go, TypeScript and Python read alike. Characters that
 * cannot be seen are escaped, because compilers and terminals act on some of them.
 */
export function quoted(text: string): string {
  const unseen = /[\u007f-\u00a0\u00ad\u061c\u200b-\u200f\u2028-\u202f\u2060-\u2069\ufeff]/g;
  return JSON.stringify(text).replace(unseen, escaped);
}

export function jsonText(value: Json, margin = ""): string {
  const notation: Notation = {
    scalar: (one) => digitsOf(one) ?? (typeof one === "string" ? quoted(one) : String(one)),
    key: quoted,
    indent: "  ",
  };
  return write(value, notation, margin);
}

/** Joins lines, and leaves out those that are false. */
export function lines(...all: (string | false)[]): string {
  return `${all.filter((line) => line !== false).join("\n")}\n`;
}
