// Translates a block's schema for the form library, one level at a time.
//
// The library lays out objects and lists, and adds, moves, renames and removes their members. It
// sees each member as an opaque slot, which `Field` opens. Given the real schema, it would fill in
// defaults, round numbers, and need a validator that compiles code, which the page's policy forbids.

import type { RJSFSchema } from "@rjsf/utils";
import { isText } from "../json";
import {
  blankValue,
  type Definitions,
  extrasOf,
  isSecret,
  kindOf,
  resolve,
  type Schema,
} from "../schema";

/** A named field of a model, an item of a list, or a value of a map. */
export type Place = "field" | "item" | "entry";

export interface Slot {
  source: Schema;
  place: Place;
  /** The fields that should be filled in first. Those with a default are not among them. */
  after?: { name: string; title: string }[];
}

export function slotOf(schema: RJSFSchema): Slot | undefined {
  return (schema as { slot?: Slot }).slot;
}

export function titleOf(name: string, schema: Schema | undefined): string {
  // A field whose type is a model or an enum may have the title of that class.
  const plain = (text: string) => text.toLowerCase().replace(/[_ ]/g, "");
  const title = schema?.title;
  const isOfClass = Boolean(schema?.properties ?? schema?.enum) && !title?.includes(" ");
  if (isText(title) && title && (!isOfClass || plain(title) === plain(name))) return title;
  return name.replaceAll("_", " ").replace(/(^| )\p{Ll}/gu, (start) => start.toUpperCase());
}

/** Returns the names of a model's fields, each after those that it depends on. */
function inOrder(properties: Record<string, Schema>): string[] {
  const seen = new Set<string>();
  const visit = (name: string): string[] => {
    if (seen.has(name) || !Object.hasOwn(properties, name)) return [];
    seen.add(name);
    return [...dependenciesOf(properties[name]).flatMap(visit), name];
  };
  return Object.keys(properties).flatMap(visit);
}

function dependenciesOf(schema: Schema | undefined): string[] {
  return Array.isArray(schema?.depends_on) ? schema.depends_on.filter(isText) : [];
}

/** Returns what the library needs to know about a model, a map, a list or a tuple. */
export function oneLevel(schema: Schema, definitions: Definitions): RJSFSchema {
  const slot = (source: unknown, place: Place, after?: Slot["after"]) => {
    const own = typeof source === "object" ? (source as Schema) : {};
    const inherited = isSecret(schema) ? { ...own, secret: true } : own;
    return { type: "string", slot: { source: inherited, place, after } } as RJSFSchema;
  };
  // The library gives a new member the default of its slot.
  const addable = (source: unknown, place: Place) => ({
    ...slot(source, place),
    default: (blankValue(resolve(source, definitions)) ?? "") as RJSFSchema["default"],
  });
  switch (kindOf(schema)) {
    case "list":
      return { type: "array", items: addable(schema.items, "item") };
    case "tuple":
      return { type: "array", items: schema.prefixItems?.map((one) => slot(one, "item")) };
    default: {
      const properties = schema.properties ?? {};
      const fields = inOrder(properties).map((name) => {
        const after = dependenciesOf(properties[name])
          .filter((key) => key in properties && !properties[key]?.default)
          .map((key) => ({ name: key, title: titleOf(key, properties[key]) }));
        return [name, slot(properties[name], "field", after)];
      });
      const extras = extrasOf(schema) ?? kindOf(schema) === "map";
      return {
        type: "object",
        properties: Object.fromEntries(fields),
        required: schema.required ?? [],
        additionalProperties: extras ? addable(extras, "entry") : false,
      };
    }
  }
}
