import { digitsOf, type Notation, write } from "../json";
import { type Call, lines, quoted, TOKEN_VARIABLE } from "./call";

export function typescript(call: Call): string {
  const imports = new Set(["Client"]);
  const notation: Notation = {
    scalar(value) {
      const digits = digitsOf(value);
      if (digits === undefined) return typeof value === "string" ? quoted(value) : String(value);
      if (/^-?[1-9]\d*$/.test(digits) && !Number.isSafeInteger(Number(digits))) return `${digits}n`;
      if (typeof value === "number") return digits;
      imports.add("RawJson");
      return `new RawJson("${digits}")`;
    },
    // Without brackets, the key __proto__ would set the object's prototype.
    key: (key) =>
      key === "__proto__" ? '["__proto__"]' : /^[a-z_]\w*$/i.test(key) ? key : quoted(key),
    indent: "  ",
  };
  const input = write(call.input, notation);
  const settings = [
    call.tls && "tls: true",
    call.needsToken && `token: process.env.${TOKEN_VARIABLE}`,
  ]
    .filter(Boolean)
    .join(", ");
  const hasOptions = call.approved || call.credentials.length > 0;
  const options = {
    credentials: call.credentials.length > 0 ? Object.fromEntries(call.credentials) : undefined,
    context: call.user ? { userId: call.user } : undefined,
    approved: call.approved || undefined,
  };
  return lines(
    `import { ${[...imports].join(", ")} } from "blockhost-client";`,
    "",
    `const client = new Client(${quoted(call.address)}${settings && `, { ${settings} }`});`,
    `const input = ${input};`,
    hasOptions && `const options = ${write(options, notation)};`,
    `const run = client.stream(${quoted(call.block)}, input${hasOptions ? ", options" : ""});`,
    "for await (const output of run) {",
    "  console.log(output.name, output.json);",
    "}",
    "client.close();",
  );
}
