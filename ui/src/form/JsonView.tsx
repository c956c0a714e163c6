import { useContext, useEffect, useState } from "react";
import { isObject, type JsonObject, parse, write } from "../json";
import type { Schema } from "../schema";
import { MASK, withoutSecrets, withSecrets } from "../secrets";
import { FormContext } from "./context";

interface Props {
  schema: Schema;
  input: JsonObject;
  onChange: (input: JsonObject) => void;
  /** Is told why the text is no input, and "" once it is one. */
  onProblem: (problem: string) => void;
}

/** The whole input as JSON text. */
export function JsonView({ schema, input, onChange, onProblem }: Props) {
  const { violations } = useContext(FormContext);
  const [start] = useState(() => {
    const masked = withoutSecrets(schema, input, MASK);
    return { input, masked, text: write(masked) };
  });
  const hasMasks = start.text.includes(MASK);
  const [text, setText] = useState(start.text);
  const [problem, setProblem] = useState("");
  useEffect(() => {
    onProblem(problem);
    return () => onProblem("");
  }, [problem, onProblem]);

  function edit(typed: string) {
    setText(typed);
    try {
      const value = parse(typed.trim() || "{}");
      if (!isObject(value))
        throw new Error('The input must be an object, such as {"name": "Ada"}.');
      onChange(hasMasks ? (withSecrets(value, start.input, start.masked) as JsonObject) : value);
      setProblem("");
    } catch (error) {
      setProblem((error as Error).message);
    }
  }

  return (
    <div className="json-view">
      <textarea
        className="code"
        aria-label="Input as JSON"
        aria-invalid={problem !== ""}
        spellCheck={false}
        autoCapitalize="off"
        rows={14}
        value={text}
        onChange={(event) => edit(event.target.value)}
      />
      <div aria-live="polite">
        {problem && <p className="violation">{problem}</p>}
        {violations.map(({ path, message }) => (
          <p key={path + message} className="violation">
            <code>{path}</code> {message}
          </p>
        ))}
      </div>
      {hasMasks && <p className="help">Each "{MASK}" stands for the value in the form.</p>}
    </div>
  );
}
