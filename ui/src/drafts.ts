// What has been typed for each block. It outlives an edit of the block and a reload of the page.

import type { Block } from "./api";
import { entriesOf, type JsonObject, member, parse, writeLine } from "./json";
import { blankValue, type Schema } from "./schema";
import { withoutExposed, withoutSecrets } from "./secrets";
import { session } from "./session";

export interface Draft {
  input: JsonObject;
  /** The id of the chosen credential for each field. */
  credentials: Record<string, string>;
  /** For each of those fields, the credential's owner, or "". */
  owners: Record<string, string>;
  /** The names of the block's fields when the input was typed. */
  fields: string[];
  /** The values of fields that an edit has removed. They return if the field does. */
  parked: JsonObject;
}

/** Each draft, with the schema that it was typed for. */
const drafts = new Map<string, Draft & { schema: Schema }>();

/** Returns the block's input schema without the credentials, which have pickers of their own. */
export function formSchema(block: Block): Schema {
  const credentials = new Set(block.credential_fields.map((field) => field.name));
  const properties = Object.entries(block.input_schema.properties ?? {});
  return {
    ...block.input_schema,
    properties: Object.fromEntries(properties.filter(([name]) => !credentials.has(name))),
  };
}

/** Returns the user whom the run is for, which is the owner of the chosen credentials, or "". */
export function userOf(draft: Pick<Draft, "owners">): string {
  return Object.values(draft.owners).find(Boolean) ?? "";
}

/** Returns a draft with this input, in which the required lists and the like are at least empty. */
export function withInput(draft: Draft, block: Block, input: JsonObject): Draft {
  const blank = blankValue(formSchema(block)) as JsonObject | undefined;
  return { ...draft, input: { ...blank, ...Object.fromEntries(entriesOf(input)) } };
}

/** Returns the block's draft, fitted to the fields that the block has now. */
export function loadDraft(block: Block): Draft {
  const stored = parse(session.get(`draft ${block.id}`) ?? "{}") as Partial<Draft>;
  const old = drafts.get(block.id) ?? {
    input: {},
    credentials: {},
    owners: {},
    fields: [],
    parked: {},
    schema: block.input_schema,
    ...stored,
  };
  const fields = Object.keys(block.input_schema.properties ?? {});
  const input: [string, JsonObject[string]][] = [];
  const parked: typeof input = [];
  for (const [name, value] of [...entriesOf(old.parked), ...entriesOf(old.input)]) {
    const wasField = old.fields.includes(name) || member(old.parked, name) !== undefined;
    (wasField && !fields.includes(name) ? parked : input).push([name, value]);
  }
  const credentials = Object.entries(old.credentials).filter(([name]) =>
    block.credential_fields.some((field) => field.name === name),
  );
  const draft = {
    input: {},
    credentials: Object.fromEntries(credentials),
    owners: Object.fromEntries(credentials.map(([name]) => [name, member(old.owners, name) ?? ""])),
    fields,
    parked: Object.fromEntries(parked),
  };
  const kept = withoutExposed(Object.fromEntries(input), old.schema, block.input_schema);
  return withInput(draft, block, kept);
}

/** Keeps the draft. Secrets stay in memory only, and so do parked values, which may be secrets. */
export function saveDraft(block: Block, draft: Draft): void {
  drafts.set(block.id, { ...draft, schema: block.input_schema });
  const input = withoutSecrets(block.input_schema, draft.input, undefined);
  session.set(`draft ${block.id}`, writeLine({ ...draft, input, parked: {} }));
}
