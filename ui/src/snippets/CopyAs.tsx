import { useState } from "react";
import { type Block, getConnection, hasToken, runPath } from "../api";
import { CopyButton } from "../CopyButton";
import { type Draft, userOf } from "../drafts";
import { useLoaded } from "../hooks";
import { writeLine } from "../json";
import { MASK, withoutSecrets } from "../secrets";
import { session } from "../session";
import { Tabs } from "../Tabs";
import { type Call, TOKEN_VARIABLE } from "./call";
import { go } from "./go";
import { java } from "./java";
import { python } from "./python";
import { cli, curl } from "./shell";
import { typescript } from "./typescript";

const WRITERS = { curl, CLI: cli, Go: go, TypeScript: typescript, Java: java, Python: python };
type Language = keyof typeof WRITERS;
const LANGUAGES = Object.keys(WRITERS) as Language[];
const MAX_SHOWN = 20_000;

function notesOn(call: Call): string[] {
  const input = writeLine(call.input);
  return [
    call.needsToken && `It reads the token from the variable ${TOKEN_VARIABLE}.`,
    input.includes(MASK) && `Replace each "${MASK}" with its value.`,
    input.includes('"bhfile_') && "It names a file that the host keeps only for a while.",
    call.approved && "It approves the sensitive action without asking.",
    call.tls && "It trusts the system's certificate authorities.",
  ].filter((note) => note !== false);
}

export function CopyAs({ block, draft }: { block: Block; draft: Draft }) {
  const [language, setLanguage] = useState(
    LANGUAGES.find((name) => name === session.get("language")) ?? "curl",
  );
  const { value: connection, problem } = useLoaded(getConnection);
  if (!connection) return <p className="empty muted">{problem}</p>;
  const call: Call = {
    block: block.name,
    input: withoutSecrets(block.input_schema, draft.input, MASK),
    credentials: Object.entries(draft.credentials),
    user: userOf(draft),
    approved: block.is_sensitive_action,
    url: new URL(runPath(block.name), location.href).href,
    // A host that listens on every interface has the name by which the browser reached it.
    address: connection.address.replace(/^(0\.0\.0\.0|\[::\])(?=:)/, location.hostname),
    tls: connection.tls,
    needsToken: hasToken(),
  };
  const snippet = WRITERS[language](call);
  return (
    <>
      <div className="tools">
        <Tabs
          className="chips"
          label="Language"
          names={LANGUAGES}
          chosen={language}
          onChoose={(name) => {
            session.set("language", name);
            setLanguage(name);
          }}
        />
        <CopyButton text={() => snippet} />
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: The keyboard scrolls what has the focus. */}
      <pre className="snippet" tabIndex={0}>
        {snippet.length > MAX_SHOWN
          ? `${snippet.slice(0, MAX_SHOWN)}\n… Copy gives the rest.`
          : snippet}
      </pre>
      <p className="notes muted small">{notesOn(call).join(" ")}</p>
    </>
  );
}
