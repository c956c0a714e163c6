import { useState } from "react";
import type { Block } from "../api";
import { save } from "../blobs";
import { isText, member } from "../json";
import type { Output, Run } from "../run";
import { membersOf, typeName } from "../schema";
import { OutputRow } from "./OutputRow";
import { Rows } from "./Rows";

/** From this many outputs on, there is a bar to filter, join and download them. */
const MANY = 6;
const MAX_JOINED = 200_000;

export function Outputs({ block, run }: { block: Block; run: Run }) {
  const [pin, setPin] = useState("");
  const [wantsJoined, setJoined] = useState(false);
  const outputs = pin ? run.outputs.filter((output) => output.name === pin) : run.outputs;
  const canJoin = (pin || run.counts.size === 1) && outputs.every(({ json }) => json[0] === '"');

  const pinWidth = [...run.counts.keys()].reduce((most, name) => Math.max(most, name.length), 0);

  function isBytes(name: string): boolean {
    const schema = member(block.output_schema.properties, name) ?? {};
    const forms = [schema, ...membersOf(schema)].filter((one) => one.type === "string");
    return forms.length > 0 && forms.every((one) => one.contentEncoding === "base64");
  }

  function saveAll() {
    const line = ({ name, json }: Output) => `{"name":${JSON.stringify(name)},"value":${json}}\n`;
    save(outputs.map(line), `${block.name}.jsonl`);
  }

  return (
    <>
      {run.outputs.length >= MANY && (
        <div className="tools">
          <select aria-label="Pin" value={pin} onChange={(event) => setPin(event.target.value)}>
            <option value="">All pins</option>
            {[...run.counts].map(([name, count]) => (
              <option key={name} value={name}>
                {`${name} (${count.toLocaleString("en")})`}
              </option>
            ))}
          </select>
          {canJoin && (
            <label className="check">
              <input
                type="checkbox"
                checked={wantsJoined}
                onChange={() => setJoined(!wantsJoined)}
              />
              Join as text
            </label>
          )}
          <button type="button" className="quiet" onClick={saveAll}>
            Download as JSON lines
          </button>
        </div>
      )}
      {canJoin && wantsJoined ? (
        <pre className="joined">{joined(outputs)}</pre>
      ) : (
        <Rows
          key={pin}
          label="Outputs"
          count={outputs.length}
          isGrowing={run.state === "running"}
          row={(index) => {
            const output = outputs[index] as Output;
            return <OutputRow output={output} pinWidth={pinWidth} isBytes={isBytes(output.name)} />;
          }}
        />
      )}
    </>
  );
}

/** Joins pieces of text, such as the tokens of a language model. */
function joined(outputs: Output[]): string {
  let text = "";
  for (const { json } of outputs) {
    text += JSON.parse(json);
    if (text.length > MAX_JOINED)
      return `${text.slice(0, MAX_JOINED)}… Download it to see the rest.`;
  }
  return text;
}

/** Says what the block can yield, for as long as it has yielded nothing. */
export function Pins({ block }: { block: Block }) {
  const pins = Object.entries(block.output_schema.properties ?? {}).filter(([n]) => n !== "error");
  return (
    <div className="pins">
      <p className="muted">
        {pins.length > 0 ? "The block yields values on these pins." : "The block declares no pins."}
      </p>
      <dl>
        {pins.map(([name, schema]) => (
          <div key={name}>
            <dt>
              <span className="pin">{name}</span> <span className="type">{typeName(schema)}</span>
            </dt>
            <dd>{isText(schema.description) && schema.description}</dd>
          </div>
        ))}
      </dl>
    </div>
  );
}
