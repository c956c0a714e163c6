// The input travels in a quoted here-document, in which a shell expands nothing and which has no
// size limit. No line of JSON text can be the word that ends it.

import { type Call, jsonText, lines, TOKEN_VARIABLE } from "./call";

function word(text: string): string {
  return /^[\w./:=@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

export function curl(call: Call): string {
  const body = {
    input: call.input,
    credentials: call.credentials.length > 0 ? Object.fromEntries(call.credentials) : undefined,
    context: call.user ? { user_id: call.user } : undefined,
    approved: call.approved || undefined,
  };
  return lines(
    `curl -sS ${call.url.includes("[") ? "--globoff " : ""}${word(call.url)} \\`,
    call.needsToken && `  -H "Authorization: Bearer $${TOKEN_VARIABLE}" \\`,
    "  -H 'Content-Type: application/json' \\",
    "  --data-binary @- <<'JSON'",
    jsonText(body),
    "JSON",
  );
}

/** The command reads the token's variable by itself. */
export function cli(call: Call): string {
  const options = [
    `--connect ${word(call.address)}`,
    call.tls && "--tls",
    ...call.credentials.map(([field, id]) => `--credential ${word(`${field}=${id}`)}`),
    call.user && `--context ${word(`user_id=${call.user}`)}`,
    call.approved && "--approve",
  ].filter(Boolean);
  return lines(
    `blockhost run ${word(call.block)} - \\`,
    `  ${options.join(" \\\n  ")} <<'JSON'`,
    jsonText(call.input),
    "JSON",
  );
}
