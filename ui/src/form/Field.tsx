import type { FieldProps } from "@rjsf/utils";
import { type ComponentType, useContext, useState } from "react";
import { flushSync } from "react-dom";
import { isText, type Json, keptKey, writeLine, writtenKey } from "../json";
import { type Definitions, isSecret, membersOf, resolve, type Schema, typeName } from "../schema";
import { FormContext, pointerTo, textAt } from "./context";
import { Editor, hasFieldsWithin } from "./Editor";
import { Frame } from "./Frame";
import { type Slot, slotOf, titleOf } from "./slots";
import { RemoveButton } from "./templates";

/** Draws whatever the form library asks for: the whole form, or the content of one slot. */
export function Field(props: FieldProps) {
  const slot = slotOf(props.schema);
  const ObjectField = props.registry.fields.ObjectField as ComponentType<FieldProps>;
  if (!slot) return <ObjectField {...props} />;
  if (slot.place !== "entry") return <SlotField library={props} slot={slot} />;
  const key = writtenKey(props.name);
  return (
    <div className="row">
      <input
        key={key}
        className="key"
        aria-label="Key"
        spellCheck={false}
        defaultValue={key}
        onBlur={(event) => props.onKeyRename(keptKey(event.target.value))}
      />
      <SlotField library={props} slot={slot} />
      <RemoveButton label={`Remove ${key}`} onClick={props.onRemoveProperty} />
    </div>
  );
}

/** Takes null out of a union, for a field in which leaving it empty means the same. */
function withoutNull(schema: Schema, definitions: Definitions): Schema {
  const members = membersOf(schema).filter((one) => one.type !== "null");
  const { anyOf: _any, oneOf: _one, type: _type, ...shared } = schema;
  if (members.length === 0) return schema;
  if (members.length > 1) return { ...shared, anyOf: members };
  return { ...resolve(members[0], definitions), ...shared };
}

function helpFor(schema: Schema, after: string[]): string {
  const [least, most] = [schema.minimum, schema.maximum].map((limit) =>
    limit === undefined ? "" : writeLine(limit),
  );
  const range =
    least && most
      ? `From ${least} to ${most}.`
      : (least && `At least ${least}.`) || (most && `At most ${most}.`);
  const order = after.length > 0 ? `Fill in ${after.join(" and ")} first.` : "";
  return [isText(schema.description) && schema.description, range, order].filter(Boolean).join(" ");
}

function SlotField({ library, slot }: { library: FieldProps; slot: Slot }) {
  const { definitions, input } = useContext(FormContext);
  const [resets, setResets] = useState(0);
  const { path } = library.fieldPathId;
  const value: Json | undefined = library.formData;
  const isField = slot.place === "field";
  const isOptional = isField && !library.required;
  let schema = resolve(slot.source, definitions);
  // At the top level, the host reads null as the default.
  if (isOptional && (path.length === 1 || (schema.default ?? null) === null)) {
    schema = { ...withoutNull(schema, definitions), secret: isSecret(schema) };
  }
  // A tag that tells the members of a union apart is set by choosing the member.
  if (isField && schema.const !== undefined && schema.const === value) return null;

  const set = (next: Json | undefined) => library.onChange(next, path);
  const label = {
    field: titleOf(library.name, schema),
    item: `Item ${Number(path.at(-1)) + 1}`,
    entry: `Value of ${writtenKey(library.name)}`,
  }[slot.place];
  const missing = (slot.after ?? [])
    .filter(({ name }) => !textAt(input, pointerTo([...path.slice(0, -1), name])))
    .map(({ title }) => title);
  const reset = isOptional && value !== undefined && (
    <button
      type="button"
      className="link"
      aria-label={`Reset ${label}`}
      onClick={() => {
        // The editor must start afresh with the new value, so that has to arrive first.
        flushSync(() => set(undefined));
        setResets(resets + 1);
      }}
    >
      Reset
    </button>
  );
  return (
    <Frame
      pointer={pointerTo(path)}
      label={label}
      isBare={!isField}
      isLeaf={!hasFieldsWithin(schema, value, definitions)}
      isRequired={!isOptional}
      type={typeName(schema)}
      help={isField ? helpFor(schema, missing) : ""}
      action={reset}
    >
      {(control) => <Editor key={resets} {...{ library, schema, value, set, control, isField }} />}
    </Frame>
  );
}
