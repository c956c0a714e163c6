import Form from "@rjsf/core";
import type { ValidatorType } from "@rjsf/utils";
import { useMemo } from "react";
import { entriesOf, type JsonObject, member } from "../json";
import { extrasOf, type Schema } from "../schema";
import { Field } from "./Field";
import { oneLevel } from "./slots";
import { TEMPLATES } from "./templates";

/** The host validates, so that the page has no rules of its own. */
const ACCEPT_ALL: ValidatorType = {
  isValid: () => true,
  rawValidation: () => ({}),
  validateFormData: () => ({ errors: [], errorSchema: {} }),
};
const FIELDS = { SchemaField: Field };

interface Props {
  schema: Schema;
  input: JsonObject;
  onChange: (input: JsonObject) => void;
}

export function InputForm({ schema, input, onChange }: Props) {
  const root = useMemo(() => oneLevel(schema, schema.$defs), [schema]);
  const unseen = entriesOf(input)
    .map(([name]) => name)
    .filter((name) => member(schema.properties, name)?.hidden ?? !hasPlace(schema, name));
  return (
    <>
      <Form
        tagName="div"
        schema={root}
        initialFormData={input}
        fields={FIELDS}
        templates={TEMPLATES}
        validator={ACCEPT_ALL}
        onChange={({ formData }) => onChange(formData ?? {})}
      />
      {Object.keys(schema.properties ?? {}).length === 0 && !extrasOf(schema) && (
        <p className="muted">This block takes no input.</p>
      )}
      {unseen.length > 0 && (
        <p className="muted small">Also sent, and shown in the JSON tab: {unseen.join(", ")}</p>
      )}
    </>
  );
}

function hasPlace(schema: Schema, name: string): boolean {
  return Boolean(member(schema.properties, name) ?? extrasOf(schema));
}
