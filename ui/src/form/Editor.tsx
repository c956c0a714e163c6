// Chooses the editor for a value, and draws the values that have other values within them.

import type { FieldProps } from "@rjsf/utils";
import { type ComponentType, useContext, useMemo, useState } from "react";
import { flushSync } from "react-dom";
import { isText, type Json, writeLine } from "../json";
import {
  bestMember,
  blankValue,
  type Definitions,
  fits,
  isSecret,
  kindOf,
  membersOf,
  resolve,
  type Schema,
  typeName,
} from "../schema";
import { holdsSecret } from "../secrets";
import { FormContext } from "./context";
import { FileEditor } from "./FileEditor";
import {
  BooleanEditor,
  ChoiceEditor,
  JsonEditor,
  NumberEditor,
  type ScalarProps,
  TextEditor,
} from "./scalars";
import { oneLevel } from "./slots";

/** A list or a map with more members than this is edited as JSON, since rows would be slow. */
const MAX_ROWS = 100;

interface Props extends ScalarProps {
  library: FieldProps;
}

/** Returns whether the schema's own editor can show the value. After an edit it may not. */
function canShow(schema: Schema, value: Json | undefined, definitions: Definitions): boolean {
  if (value === undefined || value === null || value === "") return true;
  if (kindOf(schema) === "number" && isText(value)) return true;
  const size = typeof value === "object" ? Object.keys(value).length : 0;
  return (size <= MAX_ROWS || kindOf(schema) === "model") && fits(schema, value, definitions);
}

export function hasFieldsWithin(schema: Schema, value: Json | undefined, known: Definitions) {
  return typeof value === "object" && kindOf(schema) !== "any" && canShow(schema, value, known);
}

export function Editor(props: Props) {
  const { definitions } = useContext(FormContext);
  // This is decided once, so that the editor does not change while someone types in it.
  const [needsJson] = useState(!canShow(props.schema, props.value, definitions));
  const [secret] = useState(() => needsJson && holdsSecret(props.schema, props.value, definitions));
  if (needsJson) return <JsonEditor {...props} schema={{ ...props.schema, secret }} />;
  switch (kindOf(props.schema)) {
    case "union":
      return <UnionEditor {...props} />;
    case "model":
    case "map":
    case "list":
    case "tuple":
      return <Container {...props} />;
    case "choice":
      return <ChoiceEditor {...props} />;
    case "text":
      return <TextEditor {...props} />;
    case "file":
      return <FileEditor {...props} />;
    case "number":
      return <NumberEditor {...props} />;
    case "boolean":
      return <BooleanEditor {...props} />;
    case "null":
      return null;
    case "any":
      return <JsonEditor {...props} />;
  }
}

function Container({ library, schema, value, set, control }: Props) {
  const { definitions } = useContext(FormContext);
  const level = useMemo(() => oneLevel(schema, definitions), [schema, definitions]);
  const kind = kindOf(schema);
  const preset = isSecret(schema) ? undefined : (schema.default ?? undefined);
  const hasPreset = preset !== undefined && Object.keys(preset).length > 0;
  const isSet = typeof value === "object" && value !== null;
  if (!isSet && (hasPreset || kind === "model" || kind === "tuple")) {
    return (
      <div className="unset">
        <button
          type="button"
          className="add"
          aria-describedby={`${control.id}-label`}
          onClick={(event) => {
            const field = event.currentTarget.closest(".field");
            flushSync(() => set(preset ?? blankValue(schema)));
            field?.querySelector<HTMLElement>("fieldset :is(input, textarea, select)")?.focus();
          }}
        >
          {hasPreset ? "Change" : "Fill in"}
        </button>
        {hasPreset && <code className="muted">{writeLine(preset)}</code>}
      </div>
    );
  }
  const { ArrayField, ObjectField } = library.registry.fields;
  const Members = (level.type === "array" ? ArrayField : ObjectField) as ComponentType<FieldProps>;
  return (
    <fieldset className={kind} aria-labelledby={`${control.id}-label`}>
      <Members {...library} schema={level} formData={isSet ? value : blankValue(schema)} />
    </fieldset>
  );
}

function UnionEditor(props: Props) {
  const { schema, value, set, control } = props;
  const { definitions } = useContext(FormContext);
  const members = membersOf(schema).map((one) => resolve(one, definitions));
  const memberFor = (given: Json | undefined) =>
    given === undefined ? -1 : bestMember(members, given, definitions);
  const [chosen, setChosen] = useState(
    Math.max(0, memberFor(value === undefined ? schema.default : value)),
  );
  // What was typed for each member, so that looking at another one loses nothing.
  const [typed] = useState(new Map<number, Json | undefined>());

  function choose(index: number) {
    typed.set(chosen, value);
    const blank = blankValue(members[index] ?? {});
    const empty = blank === undefined && !props.isField ? "" : blank;
    set(typed.has(index) ? typed.get(index) : empty);
    setChosen(index);
  }

  const inner: Schema = {
    placeholder: schema.placeholder,
    ...members[chosen],
    ...(isSecret(schema) && { secret: true }),
    ...(memberFor(schema.default) === chosen && { default: schema.default }),
  };
  return (
    <div
      className={["model", "map", "list", "tuple"].includes(kindOf(inner)) ? "union tall" : "union"}
    >
      <select
        aria-label="Type"
        aria-describedby={`${control.id}-label`}
        value={chosen}
        onChange={(event) => choose(Number(event.target.value))}
      >
        {members.map((one, index) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: The members of a union never move.
          <option key={index} value={index}>
            {isText(one.title) ? one.title : typeName(one)}
          </option>
        ))}
      </select>
      <Editor key={chosen} {...props} schema={inner} />
    </div>
  );
}
