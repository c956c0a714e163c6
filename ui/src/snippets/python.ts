import { digitsOf, type Notation, write } from "../json";
import { type Call, lines, quoted, TOKEN_VARIABLE } from "./call";

export function python(call: Call): string {
  let needsDecimal = false;
  const notation: Notation = {
    scalar(value) {
      const digits = digitsOf(value);
      if (digits === undefined) {
        if (typeof value === "string") return quoted(value);
        return value === null ? "None" : value ? "True" : "False";
      }
      if (typeof value === "number" || /^-?(\d+|\d{1,15}\.0)$/.test(digits)) return digits;
      needsDecimal = true;
      return `Decimal("${digits}")`;
    },
    key: quoted,
    indent: "    ",
  };
  const input = write(call.input, notation);
  const connection = [
    quoted(call.address),
    call.tls && "tls=TLS()",
    call.needsToken && `token=os.environ["${TOKEN_VARIABLE}"]`,
  ].filter(Boolean);
  const credentials = write(Object.fromEntries(call.credentials), { ...notation, indent: "" });
  const run = [
    quoted(call.block),
    "data",
    call.credentials.length > 0 && `credentials=${credentials}`,
    call.user && `context={"user_id": ${quoted(call.user)}}`,
    call.approved && "approved=True",
  ].filter(Boolean);
  return lines(
    call.needsToken && "import os",
    needsDecimal && "from decimal import Decimal",
    (call.needsToken || needsDecimal) && "",
    `from blockhost.client import ${call.tls ? "TLS, " : ""}Client`,
    "",
    `data = ${input}`,
    `with Client(${connection.join(", ")}) as client:`,
    `    for output in client.stream(${run.join(", ")}):`,
    "        print(output.name, output.json)",
  );
}
