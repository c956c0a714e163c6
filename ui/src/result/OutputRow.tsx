import { memo, useMemo, useState } from "react";
import { FILE_REFERENCE } from "../api";
import { CopyButton } from "../CopyButton";
import { indented } from "../json";
import type { Output } from "../run";
import { DATA_URI, InlineFile, StoredFile } from "./files";

/** How many characters of a value are shown at first, and how many more after each click. */
const [FIRST_PART, NEXT_PART] = [1_000, 50_000];
const MAX_FILES = 12;
const FILE_IN_JSON = /(?<!\\)"(bhfile_[0-9a-f]{32}|data:[\w.+/=;-]{1,200};base64,[\w+/=]*)"/g;

/** Returns the files anywhere within a value. */
function filesIn(json: string): string[] {
  const found = new Set<string>();
  for (const [, text = ""] of json.matchAll(FILE_IN_JSON)) {
    if (FILE_REFERENCE.test(text) || DATA_URI.test(text)) found.add(text);
    if (found.size === MAX_FILES) break;
  }
  return [...found];
}

interface Props {
  output: Output;
  /** The length of the longest pin's name, so that the values line up. */
  pinWidth: number;
  isBytes: boolean;
}

export const OutputRow = memo(({ output, pinWidth, isBytes }: Props) => {
  const { name, json, redacted } = output;
  const [limit, setLimit] = useState(FIRST_PART);
  const text: string | undefined = useMemo(
    () => (json[0] === '"' ? JSON.parse(json) : undefined),
    [json],
  );
  const files = useMemo(() => (isBytes && text ? [text] : filesIn(json)), [isBytes, text, json]);
  // Text that is blank, or that reads like another value, keeps its quotes.
  const isPlain = text !== undefined && !/^\s*$|^(-?[\d.]+|true|false|null)$/.test(text);
  const rest = (isPlain ? text : json).length - limit;
  return (
    <div className="output">
      <span className="pin" title={name} style={{ width: `${pinWidth + 0.5}ch` }}>
        {name}
      </span>
      <div>
        {(text === undefined || files[0] !== text) && (
          <>
            <pre className={isPlain ? "value text" : "value"}>
              {isPlain ? text.slice(0, limit) : indented(json.slice(0, limit))}
            </pre>
            {rest > 0 && (
              <button type="button" className="link" onClick={() => setLimit(limit + NEXT_PART)}>
                Show more ({rest.toLocaleString("en")} characters left)
              </button>
            )}
          </>
        )}
        {files.map((file) =>
          FILE_REFERENCE.test(file) ? (
            <StoredFile key={file} reference={file} />
          ) : (
            <InlineFile key={file} text={file} />
          ),
        )}
        {redacted && <span className="badge warning">A secret was redacted</span>}
      </div>
      <CopyButton className="link" text={() => text ?? json} />
    </div>
  );
});
