// Reads a block's JSON Schema, as far as a form needs to. Only the host validates.

import { digitsOf, isObject, isText, type Json, member, writeLine } from "./json";

export interface Schema {
  $ref?: string;
  $defs?: Record<string, Schema>;
  type?: string | string[];
  title?: string;
  description?: string;
  default?: Json;
  const?: Json;
  enum?: Json[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  patternProperties?: Record<string, Schema>;
  required?: string[];
  items?: Schema | boolean;
  prefixItems?: Schema[];
  minimum?: Json;
  maximum?: Json;
  format?: string;
  contentEncoding?: string;
  writeOnly?: boolean;
  placeholder?: Json;
  advanced?: boolean;
  hidden?: boolean;
  secret?: boolean;
  depends_on?: string[];
}

export type Definitions = Schema["$defs"];

export type Kind =
  | "choice"
  | "union"
  | "model"
  | "map"
  | "list"
  | "tuple"
  | "text"
  | "file"
  | "number"
  | "boolean"
  | "null"
  | "any";

/** Follows a reference. A block may put anything into its schema, so a non-object allows all. */
export function resolve(schema: unknown, definitions: Definitions): Schema {
  if (!isObject(schema)) return {};
  const { $ref, ...own } = schema as Schema;
  if (!isText($ref)) return own;
  return { ...member(definitions, $ref.split("/").at(-1) ?? ""), ...own };
}

/** Returns the members of a union, or nothing for another schema. */
export function membersOf(schema: Schema): Schema[] {
  if (Array.isArray(schema.type)) return schema.type.map((type) => ({ ...schema, type }));
  return schema.anyOf ?? schema.oneOf ?? [];
}

export function choicesOf(schema: Schema): Json[] {
  return schema.const === undefined ? (schema.enum ?? []) : [schema.const];
}

export function kindOf(schema: Schema): Kind {
  if (choicesOf(schema).length > 0) return "choice";
  if (membersOf(schema).length > 0) return "union";
  switch (schema.type) {
    case "object":
      return Object.keys(schema.properties ?? {}).length > 0 ||
        (schema.additionalProperties === false && !schema.patternProperties)
        ? "model"
        : "map";
    case "array":
      return schema.prefixItems ? "tuple" : "list";
    case "string":
      return ["blockhost-file", "file"].includes(schema.format ?? "") || schema.contentEncoding
        ? "file"
        : "text";
    case "integer":
    case "number":
      return "number";
    case "boolean":
    case "null":
      return schema.type;
    default:
      return "any";
  }
}

export function isSecret(schema: Schema): boolean {
  return Boolean(schema.secret || schema.writeOnly || schema.format === "password");
}

/** Returns the schema of the values under the keys that an object's schema does not name. */
export function extrasOf(schema: Schema): Schema | boolean | undefined {
  return Object.values(schema.patternProperties ?? {})[0] ?? schema.additionalProperties;
}

/** Returns whether the value has the JSON type, and any fixed values, that the schema wants. */
export function fits(schema: Schema, value: Json, definitions: Definitions): boolean {
  switch (kindOf(schema)) {
    case "choice":
      return choicesOf(schema).some((choice) => writeLine(choice) === writeLine(value));
    case "union":
      return membersOf(schema).some((one) => fits(resolve(one, definitions), value, definitions));
    case "model":
      return (
        isObject(value) &&
        Object.entries(schema.properties ?? {}).every(([key, property]) => {
          const given = member(value, key);
          return property.const === undefined || given === undefined || given === property.const;
        })
      );
    case "map":
      return isObject(value);
    case "list":
      return Array.isArray(value);
    case "tuple":
      return Array.isArray(value) && value.length === schema.prefixItems?.length;
    case "text":
    case "file":
      return isText(value);
    case "number":
      return digitsOf(value) !== undefined;
    case "boolean":
      return typeof value === "boolean";
    case "null":
      return value === null;
    case "any":
      return true;
  }
}

/** Returns the index of the member of a union that suits the value best, or -1. */
export function bestMember(members: Schema[], value: Json, definitions: Definitions): number {
  const keys = isObject(value) ? Object.keys(value) : [];
  const scores = members
    .map((one) => resolve(one, definitions))
    .map((one) =>
      fits(one, value, definitions) ? keys.filter((key) => member(one.properties, key)).length : -1,
    );
  const best = Math.max(...scores);
  return best < 0 ? -1 : scores.indexOf(best);
}

/**
 * Returns the value that an untouched editor stands for, such as false for an empty check box.
 * Text, numbers and choices have none, so that the host can say that they are missing.
 */
export function blankValue(schema: Schema): Json | undefined {
  if (schema.const !== undefined) return schema.const;
  switch (kindOf(schema)) {
    case "model":
      // References are not followed, because they may be recursive.
      return Object.fromEntries(
        Object.entries(schema.properties ?? {})
          .filter(([key, one]) => schema.required?.includes(key) || one.const !== undefined)
          .map(([key, one]) => [key, blankValue(one)]),
      );
    case "union":
      return blankValue(membersOf(schema)[0] ?? {});
    case "map":
      return {};
    case "list":
      return [];
    case "tuple":
      return schema.prefixItems?.map((one) => blankValue(one) ?? null);
    case "boolean":
      return false;
    case "null":
      return null;
    default:
      return undefined;
  }
}

/** Returns a few words for the type, such as "list of integer". */
export function typeName(schema: Schema): string {
  if (isText(schema.$ref)) return schema.$ref.split("/").at(-1) ?? "";
  switch (kindOf(schema)) {
    case "choice":
      return schema.const === undefined ? "choice" : writeLine(schema.const);
    case "union":
      return [...new Set(membersOf(schema).map(typeName))].join(" or ");
    case "list":
      return isObject(schema.items) && typeName(schema.items) !== "any"
        ? `list of ${typeName(schema.items)}`
        : "list";
    case "file":
      return schema.contentEncoding ? "bytes" : "file";
    case "text":
      return isText(schema.format) && !/-text$|^password$/.test(schema.format)
        ? schema.format
        : "text";
    case "tuple":
    case "any":
      return kindOf(schema);
    default:
      return String(schema.type);
  }
}
