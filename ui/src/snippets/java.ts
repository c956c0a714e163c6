import { type Call, escaped, jsonText, lines, TOKEN_VARIABLE } from "./call";

/** A constant in a class file has at most 65,535 bytes. */
const MAX_CONSTANT = 60_000;
/** Java 17 reads a source file in the machine's own encoding, so snippets keep to ASCII. */
const NOT_ASCII = /[\u007f-\uffff]/g;

function literal(text: string): string {
  return JSON.stringify(text).replace(NOT_ASCII, escaped);
}

function inputText(call: Call): string {
  const margin = " ".repeat(8);
  const json = jsonText(call.input, margin).replace(NOT_ASCII, escaped);
  // JSON text never has three quotes in a row, which would end a text block.
  if (json.length <= MAX_CONSTANT)
    return `"""\n${margin}${json.replaceAll("\\", "\\\\")}\n${margin}"""`;
  const pieces = json.match(new RegExp(`.{1,${MAX_CONSTANT}}`, "gs")) ?? [];
  return `String.join("",\n${margin}${pieces.map(literal).join(`,\n${margin}`)})`;
}

export function java(call: Call): string {
  const settings = [
    call.tls && ".tls()",
    call.needsToken && `.token(System.getenv("${TOKEN_VARIABLE}"))`,
  ]
    .filter(Boolean)
    .join("");
  const address = literal(call.address);
  const client = settings ? `builder(${address})${settings}.build()` : `connect(${address})`;
  const options = [
    ...call.credentials.map(([field, id]) => `.credential(${literal(field)}, ${literal(id)})`),
    call.user && `.context(RunContext.newBuilder().setUserId(${literal(call.user)}).build())`,
    call.approved ? ".approved(true)" : "",
  ].join("");
  return lines(
    "import blockhost.client.*;",
    call.user !== "" && "import blockhost.v1.RunContext;",
    "",
    "public class Main {",
    "  public static void main(String[] args) {",
    `    var input = new RawJson(${inputText(call)});`,
    options !== "" && `    var options = RunOptions.builder()${options}.build();`,
    `    try (Client client = Client.${client};`,
    `        RunStream run = client.stream(${literal(call.block)}, input${options && ", options"})) {`,
    "      for (Output output : run) {",
    '        System.out.println(output.name() + " " + output.json());',
    "      }",
    "    }",
    "  }",
    "}",
  );
}
