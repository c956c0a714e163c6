import { useContext, useRef, useState } from "react";
import { FILE_REFERENCE, messageOf, putFile } from "../api";
import { dataUriOf } from "../blobs";
import { isText } from "../json";
import { InlineFile, StoredFile } from "../result/files";
import { isSecret, type Schema } from "../schema";
import { byteSize } from "../words";
import { FormContext } from "./context";
import { emptied, type ScalarProps, TextEditor } from "./scalars";

/** The largest file that is put into the input itself, for a field that takes no reference. */
const MAX_INLINE_BYTES = 16 << 20;

async function valueFor(file: File, schema: Schema): Promise<string> {
  if (schema.format === "blockhost-file") return putFile(file);
  const uri = await dataUriOf(file);
  return schema.contentEncoding ? uri.slice(uri.indexOf(",") + 1) : uri;
}

/** Takes a local file, or else text such as a URL. */
export function FileEditor(props: ScalarProps) {
  const { schema, value, set, control } = props;
  const { countUpload } = useContext(FormContext);
  const [sending, setSending] = useState("");
  const [problem, setProblem] = useState("");
  const picker = useRef<HTMLInputElement>(null);
  // The field may have moved in its list by the time an upload ends.
  const latestSet = useRef(set);
  latestSet.current = set;

  async function take(file: File) {
    if (schema.format !== "blockhost-file" && file.size > MAX_INLINE_BYTES) {
      const limit = byteSize(MAX_INLINE_BYTES);
      return setProblem(`The page puts at most ${limit} into this field. A File field takes more.`);
    }
    setProblem("");
    setSending(file.name);
    countUpload(1);
    try {
      const sent = await valueFor(file, schema);
      if (picker.current) latestSet.current(sent);
    } catch (error) {
      setProblem(`${file.name} was not sent. ${messageOf(error)}`);
    } finally {
      setSending("");
      countUpload(-1);
    }
  }

  const text = isText(value) ? value : "";
  const isStored = FILE_REFERENCE.test(text);
  const isInline =
    text.length > 200 && (schema.contentEncoding || /^data:[^,]*;base64,/.test(text));
  const placeholder = schema.placeholder ?? (schema.contentEncoding ? "Base64" : "A URL");
  return (
    <div>
      <div className="row">
        {isStored && <StoredFile key={text} reference={text} />}
        {isInline &&
          (isSecret(schema) ? <p className="file">A secret file</p> : <InlineFile text={text} />)}
        {isStored || isInline ? (
          <button type="button" onClick={() => set(emptied(props))}>
            Remove
          </button>
        ) : (
          <>
            <TextEditor {...props} schema={{ ...schema, placeholder }} />
            <button
              type="button"
              aria-describedby={`${control.id}-label`}
              aria-disabled={sending !== ""}
              onClick={() => sending || picker.current?.click()}
            >
              Choose file
            </button>
          </>
        )}
      </div>
      <input
        ref={picker}
        type="file"
        hidden
        onChange={({ target }) => {
          const file = target.files?.[0];
          if (file) take(file);
          target.value = "";
        }}
      />
      {sending && <p className="help">Sending {sending}…</p>}
      {problem && (
        <p className="violation" role="alert">
          {problem}
        </p>
      )}
    </div>
  );
}
