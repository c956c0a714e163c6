import { type Call, escaped, jsonText, lines, quoted, TOKEN_VARIABLE } from "./call";

export function go(call: Call): string {
  const connection = [
    quoted(call.address),
    call.tls && "blockhost.WithTLS(nil)",
    call.needsToken && `blockhost.WithToken(os.Getenv("${TOKEN_VARIABLE}"))`,
  ].filter(Boolean);
  const credentials = call.credentials.map(([field, id]) => `${quoted(field)}: ${quoted(id)}`);
  // A raw string cannot hold a backtick, but the JSON within it can escape one.
  const input = jsonText(call.input, "\t").replaceAll("`", escaped);
  return lines(
    "package main",
    "",
    "import (",
    '\t"context"',
    '\t"fmt"',
    '\t"log"',
    call.needsToken && '\t"os"',
    "",
    '\t"blockhost"',
    ")",
    "",
    "func main() {",
    `\tclient, err := blockhost.Connect(${connection.join(", ")})`,
    "\tif err != nil {",
    "\t\tlog.Fatal(err)",
    "\t}",
    "\tdefer client.Close()",
    "",
    `\trequest := blockhost.Request{Block: ${quoted(call.block)}}`,
    `\trequest.Input = \`${input}\``,
    credentials.length > 0 &&
      `\trequest.Credentials = map[string]string{${credentials.join(", ")}}`,
    call.user !== "" && `\trequest.Context = &blockhost.RunContext{UserId: ${quoted(call.user)}}`,
    call.approved && "\trequest.Approved = true",
    "\tfor output, err := range client.Stream(context.Background(), request) {",
    "\t\tif err != nil {",
    "\t\t\tlog.Fatal(err)",
    "\t\t}",
    '\t\tfmt.Printf("%s %s\\n", output.Name, output.JSON)',
    "\t}",
    "}",
  );
}
