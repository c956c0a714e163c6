// The editors of single values. An empty one sends nothing, so that the block's default applies.

import { useState } from "react";
import { digitsOf, isText, type Json, parse, readNumber, write, writeLine } from "../json";
import { choicesOf, isSecret, type Schema } from "../schema";
import type { Control } from "./Frame";

export interface ScalarProps {
  schema: Schema;
  value: Json | undefined;
  set: (value: Json | undefined) => void;
  control: Control;
  /** Whether the value is a field of a model. In a list or a map it cannot be left out. */
  isField: boolean;
}

const FORMAT_EXAMPLES: Record<string, string> = {
  date: "2030-01-31",
  "date-time": "2030-01-31T09:00:00Z",
  time: "09:00:00",
  duration: "PT1H30M",
};

function shown(value: Json): string {
  return isText(value) ? value : writeLine(value);
}

function hasDefault(schema: Schema): schema is Schema & { default: Json } {
  return (schema.default ?? "") !== "";
}

export function placeholderOf({ schema, value }: ScalarProps): string {
  if (hasDefault(schema) && !isSecret(schema)) {
    return value === "" ? "" : `Default: ${shown(schema.default)}`;
  }
  return shown(schema.placeholder ?? FORMAT_EXAMPLES[schema.format ?? ""] ?? "");
}

/** Returns what an emptied box stands for. */
export function emptied({ isField }: ScalarProps): "" | undefined {
  return isField ? undefined : "";
}

interface BoxProps {
  editor: ScalarProps;
  text: string;
  onText: (text: string) => void;
  className?: string;
  placeholder?: string;
}

/** A box that grows with its text, or a masked one for a secret. */
function Box({ editor, text, onText, className, placeholder }: BoxProps) {
  const [isRevealed, setRevealed] = useState(false);
  const shared = {
    ...editor.control,
    className,
    value: text,
    placeholder: placeholderOf(editor) || placeholder,
    spellCheck: false,
    autoCapitalize: "off",
    onChange: (event: { target: { value: string } }) => onText(event.target.value),
  };
  if (!isSecret(editor.schema)) {
    const least = editor.schema.format === "long-text" ? 4 : 1;
    return (
      <textarea
        {...shared}
        rows={Math.max(least, text.split("\n", 12).length)}
        data-least={least}
      />
    );
  }
  return (
    <div className="row">
      {isRevealed ? (
        <textarea {...shared} rows={text.split("\n", 12).length} />
      ) : (
        <input
          {...shared}
          type="password"
          autoComplete="off"
          // A password box would drop the line breaks of a pasted key.
          onPaste={(event) => {
            const pasted = event.clipboardData.getData("text");
            if (!pasted.trim().includes("\n")) return;
            event.preventDefault();
            onText(pasted);
          }}
          readOnly={text.includes("\n")}
        />
      )}
      <button type="button" onClick={() => setRevealed(!isRevealed)}>
        {isRevealed ? "Hide" : "Show"}
      </button>
    </div>
  );
}

export function TextEditor(props: ScalarProps) {
  const { schema, value, set } = props;
  // Where the default is some text, emptying the box is the only way to send "".
  const onText = (text: string) => set(text || (hasDefault(schema) ? "" : emptied(props)));
  return <Box editor={props} text={isText(value) ? value : ""} onText={onText} />;
}

/** Text that is no number is sent as it is, and the host says what is wrong with it. */
export function NumberEditor(props: ScalarProps) {
  const { value, set } = props;
  const text = digitsOf(value) ?? (isText(value) ? value : "");
  const onText = (typed: string) =>
    set(typed.trim() ? (readNumber(typed.trim()) ?? typed.trim()) : emptied(props));
  return <Box editor={props} className="code" text={text} onText={onText} />;
}

export function BooleanEditor({ schema, value, set, control }: ScalarProps) {
  const effective = value ?? schema.default;
  const isKnown = typeof effective === "boolean";
  return (
    <div className="check">
      <input
        {...control}
        type="checkbox"
        checked={effective === true}
        onChange={(event) => set(event.target.checked)}
      />
      <code className="muted">{isKnown ? String(effective) : "not set"}</code>
    </div>
  );
}

export function ChoiceEditor(props: ScalarProps) {
  const { schema, value, set, control } = props;
  const choices = choicesOf(schema);
  const texts = choices.map(writeLine);
  const index = value === undefined ? -1 : texts.indexOf(writeLine(value));
  return (
    <select
      {...control}
      value={index}
      onChange={({ target }) =>
        set(target.value === "-1" ? emptied(props) : choices[Number(target.value)])
      }
    >
      <option value={-1}>
        {hasDefault(schema) ? `Default: ${shown(schema.default)}` : "Choose…"}
      </option>
      {choices.map((choice, at) => (
        <option key={texts[at]} value={at}>
          {shown(choice) || '""'}
        </option>
      ))}
    </select>
  );
}

function asJson(text: string): Json | undefined {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

/** Takes any value. What is not JSON counts as text, so that a word needs no quotes. */
export function JsonEditor(props: ScalarProps) {
  const { value, set } = props;
  const [text, setText] = useState(() => {
    if (value === undefined) return "";
    return isText(value) && asJson(value) === undefined ? value : write(value);
  });
  function onText(typed: string) {
    setText(typed);
    const parsed = asJson(typed);
    set(parsed === undefined ? typed || emptied(props) : parsed);
  }
  return (
    <div>
      <Box editor={props} className="code" placeholder="JSON or text" text={text} onText={onText} />
      {isText(value) && value === text && /^\s*[[{"]/.test(text) && (
        <p className="help caution">This is not valid JSON, so it is sent as text.</p>
      )}
    </div>
  );
}
