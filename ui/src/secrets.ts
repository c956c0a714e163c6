// Keeps the values of secret fields out of the JSON view, the snippets and the browser's storage.

import { entriesOf, isObject, type Json, type JsonObject, member, writeLine } from "./json";
import { type Definitions, extrasOf, isSecret, membersOf, resolve, type Schema } from "./schema";

export const MASK = "<secret>";

/**
 * Returns the input with `replacement` for each secret. A value counts as secret if any member of
 * a union says so.
 */
export function withoutSecrets(
  root: Schema,
  input: JsonObject,
  replacement: string | undefined,
): JsonObject {
  const forms = (schema: unknown): Schema[] => {
    const resolved = resolve(schema, root.$defs);
    return [resolved, ...membersOf(resolved).flatMap(forms)];
  };
  const visit = (schemas: unknown[], value: Json): Json | undefined => {
    const all = schemas.filter(Boolean).flatMap(forms);
    if (all.length === 0 || value === null) return value;
    if (all.some(isSecret)) return replacement;
    if (Array.isArray(value)) {
      const of = (index: number) => all.map((one) => one.prefixItems?.[index] ?? one.items);
      return value.map((item, index) => visit(of(index), item ?? null) ?? null);
    }
    if (!isObject(value)) return value;
    const of = (key: string) => all.map((one) => member(one.properties, key) ?? extrasOf(one));
    return Object.fromEntries(entriesOf(value).map(([key, item]) => [key, visit(of(key), item)]));
  };
  return visit([root], input) as JsonObject;
}

export function holdsSecret(schema: Schema, value: Json | undefined, $defs: Definitions): boolean {
  const root = { $defs, properties: { value: schema } };
  return writeLine(withoutSecrets(root, { value }, undefined)) !== writeLine({ value });
}

/**
 * Returns the input without the values that were secret in the old schema and are not in the new
 * one. That happens when an edit renames a secret field of a nested model.
 */
export function withoutExposed(input: JsonObject, oldRoot: Schema, newRoot: Schema): JsonObject {
  const at = (whole: Json | undefined, key: string) =>
    whole && typeof whole === "object" ? member(whole as JsonObject, key) : undefined;
  const visit = (
    value: Json,
    before: Json | undefined,
    now: Json | undefined,
  ): Json | undefined => {
    if (now === MASK) return value;
    if (before === MASK) return undefined;
    const inner = (item: Json, key: string) => visit(item, at(before, key), at(now, key));
    if (Array.isArray(value)) return value.map((item, index) => inner(item, `${index}`) ?? null);
    if (!isObject(value)) return value;
    return Object.fromEntries(entriesOf(value).map(([key, item]) => [key, inner(item, key)]));
  };
  const [before, now] = [oldRoot, newRoot].map((root) => withoutSecrets(root, input, MASK));
  return visit(input, before, now) as JsonObject;
}

/**
 * Puts back each secret that still reads as the mask after an edit.
 *
 * @throws Error if a mask has moved, so that it is not clear which secret it stands for.
 */
export function withSecrets(
  edited: Json,
  before: Json | undefined,
  masked: Json | undefined,
): Json {
  if (edited === MASK) {
    if (masked === MASK && before !== undefined) return before;
    throw new Error(`A "${MASK}" has moved. Write its value here, or move it in the form.`);
  }
  if (Array.isArray(edited)) {
    // After an item is added or removed, an index may name another item's secret.
    const at = (list: Json | undefined, index: number) =>
      Array.isArray(list) && list.length === edited.length ? list[index] : undefined;
    return edited.map((item, index) => withSecrets(item, at(before, index), at(masked, index)));
  }
  if (!isObject(edited)) return edited;
  const at = (object: Json | undefined, key: string) =>
    isObject(object) ? member(object, key) : undefined;
  return Object.fromEntries(
    entriesOf(edited).map(([key, item]) => [
      key,
      withSecrets(item, at(before, key), at(masked, key)),
    ]),
  );
}
