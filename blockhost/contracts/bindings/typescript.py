"""Writes the TypeScript bindings: one module, on top of blockhost-client."""

import re
from typing import Any

from blockhost.contracts.bindings import model
from blockhost.contracts.bindings.names import Names
from blockhost.contracts.bindings.reader import read_model
from blockhost.contracts.bindings.text import HEADER, comment_lines, paragraphs, quote
from blockhost.contracts.export import Contract

_WIDTH = 100
_MAX_SAFE_INTEGER = 2**53 - 1
_SCALARS = {
    "any": "unknown",
    "bytes": "Base64",
    "file": "FileRef",
    "integer": "Integer",
    "vault id": "VaultId",
}
_RESERVED = {
    "Array", "AsyncIterable", "Base64", "BatchOptions", "BatchResult", "Client", "Integer",
    "Iterable", "Object", "Output", "Promise", "ReadonlyArray", "Record", "RunOptions", "RunResult",
    "RunStream", "Uint8Array", "VaultId",
}  # fmt: skip
_INHERITED = {
    "constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable", "toLocaleString",
    "toString", "valueOf",
}  # fmt: skip

_ALIASES = """\
/** An integer. In an output it is a bigint only beyond `Number.MAX_SAFE_INTEGER`. */
export type Integer = number | bigint;

/** Bytes as text. `Buffer.from(value, "base64")` decodes them. */
export type Base64 = string;

/** The id of a credential in the host's vault. It is not a secret. */
export type VaultId = string;
"""

_WITH_REFERENCES = """\
function withReferences(input: object, fields: string[]): object {
  const copy: Record<string, unknown> = { ...input };
  for (const field of fields) {
    if (copy[field] !== undefined) copy[field] = { id: copy[field] };
  }
  return copy;
}
"""

_PINNED = """\
function pinned<T extends RunOptions>(options: T, schemaDigest: string): T {
  return { ...options, schemaDigest: options.schemaDigest ?? schemaDigest };
}
"""

_WITH_OPTIONAL = """\
type withOptional<T, Fields extends keyof T> = {
  [Key in keyof T as Key extends Fields ? never : Key]: T[Key];
} & { [Key in Fields]?: T[Key] | undefined };
"""

_SIGNATURE = """\
export function {verb}{stem}(
  client: Client,
  {parameter},
  {options},
): {result}"""

_BODY = """\
 {{
  return client.{verb}<{stem}Output>(
    {block_id},
    {argument},
    pinned(options, {digest}),
  );
}}
"""

_CALLS = [
    ("run", "to its end and collects the outputs", "Promise<RunResult<{}>>"),
    ("stream", "and gives each output as it is yielded", "RunStream<{}>"),
    ("batch", "once for each input", "AsyncIterable<BatchResult<{}>>"),
]


def render(blocks: list[Contract]) -> dict[str, str]:
    """Returns the text of each file, by name."""
    return {"blocks.gen.ts": _Module(read_model(blocks, bytes_differ_by_side=True)).text()}


class _Module:
    def __init__(self, types: model.Model) -> None:
        self._bindings = types.bindings
        # Only structs and named types are declared. Any other type is written out where it is used.
        self._declared = [
            each for each in types.declared if each.title or isinstance(each, model.Struct)
        ]
        # The name is taken only where it is needed, so that a model called FileRef can keep it.
        self._file_types = {"FileRef"} if types.has_files else set()
        reserved = _RESERVED | self._file_types
        self._names = Names(types.bindings, self._declared, reserved, ("{}Input", "{}Output"))

    def text(self) -> str:
        imported = ["BatchOptions", "BatchResult", "Client", "RunOptions", "RunResult", "RunStream"]
        if any(binding.pins != [] for binding in self._bindings):
            imported.append("Output")
        listed = "".join(f"  {name},\n" for name in sorted([*imported, *self._file_types]))
        parts = [f"{HEADER}\n", f'import type {{\n{listed}}} from "blockhost-client";\n', _ALIASES]
        for binding in self._bindings:
            parts += self._block(binding)
        parts += [self._declaration(each, each.description) for each in self._declared]
        parts.append(_PINNED)
        if any(binding.contract.references for binding in self._bindings):
            parts.append(_WITH_REFERENCES)
        if any(map(_required_credentials, self._bindings)):
            parts.append(_WITH_OPTIONAL)
        return "\n".join(parts)

    def _block(self, binding: model.Binding) -> list[str]:
        inputs = self._declaration(binding.input, f"The input of {binding.contract.name}.")
        functions = [self._function(binding, *call) for call in _CALLS]
        return [inputs, self._outputs(binding), *functions]

    def _function(self, binding: model.Binding, verb: str, how: str, result: str) -> str:
        block, stem = binding.contract, self._names.stem(binding)
        about = paragraphs(block.description, binding.notes)
        doc = _comment(paragraphs(f"Runs {block.name} {how}.", about))
        batch, input = verb == "batch", f"{stem}Input"
        options = "BatchOptions" if batch else "RunOptions"

        def signature(kind: str, last: str, default: str = "") -> str:
            parameter = f"inputs: Iterable<{kind}>" if batch else f"input: {kind}{default}"
            returned = result.format(f"{stem}Output")
            return _SIGNATURE.format(
                verb=verb, stem=stem, parameter=parameter, options=last, result=returned
            )

        argument = "inputs" if batch else "input"
        if block.references:
            argument = f"withReferences(input, [{', '.join(map(_literal, block.references))}])"
            argument = f"Array.from(inputs, (input) => {argument})" if batch else argument
        body = _BODY.format(
            verb=verb,
            stem=stem,
            block_id=_literal(block.id),
            argument=argument,
            digest=_literal(block.schema_digest),
        )
        if not (needed := _required_credentials(binding)):
            optional = not any(field.required for field in binding.input.fields)
            return doc + signature(input, f"options: {options} = {{}}", " = {}" * optional) + body
        # A credential that is sent inline must not also be named in the input.
        loose = f"withOptional<{input}, {' | '.join(map(_literal, needed))}>"
        inline = signature(loose, f"options: {options} & {{ inlineCredentials: object }}")
        by_id = signature(input, f"options?: {options}")
        either = signature("object", f"options: {options} = {{}}")
        return f"{doc}{inline};\n{doc}{by_id};\n{either}{body}"

    def _outputs(self, binding: model.Binding) -> str:
        head = _comment(f"One output of {binding.contract.name}.")
        head += f"export type {self._names.stem(binding)}Output ="
        if not binding.pins:
            return f"{head} {'Output' if binding.pins is None else 'never'};\n"
        members = [
            _comment(pin.description, "  ")
            + f"  | Output<{_literal(pin.name)}, {self._type(pin.type, 'Output')}>"
            for pin in binding.pins
        ]
        return "\n".join([head, *members]) + ";\n"

    def _declaration(self, declared: model.Declared, description: str) -> str:
        name, doc = self._names[declared], _comment(description)
        if isinstance(declared, model.Enum):
            values = [_literal(value) for value in declared.values]
            line = f"export type {name} = {' | '.join(values)};\n"
            if len(line) > _WIDTH:
                line = "\n  | ".join([f"export type {name} =", *values]) + ";\n"
            return doc + line
        assert isinstance(declared, model.Struct)
        body = "".join(self._field(field, declared) for field in declared.fields)
        if declared.extras:  # An index signature must also cover the declared fields.
            body += "  [key: string]: unknown;\n"
        # An empty interface would take any value.
        body = body or "  [key: string]: never;\n"
        return f"{doc}export interface {name} {{\n{body}}}\n"

    def _field(self, field: model.Field, owner: model.Struct) -> str:
        key = (
            field.name if re.fullmatch(r"[A-Za-z_]\w*", field.name, re.A) else _literal(field.name)
        )
        # A block's own input is never an output, so its arrays can be readonly. A model's cannot.
        only_read = not owner.place.steps
        kind = self._type(field.type, owner.place.side, only_read)
        if not field.required and key in _INHERITED:  # Every object inherits this key.
            kind += f" | Object[{_literal(key)}]"
        if not field.required:
            key, kind = f"{key}?", kind if kind == "unknown" else f"{kind} | undefined"
        return f"{_comment(field.description, '  ')}  {key}: {kind};\n"

    def _type(self, kind: model.Type, side: str, readonly: bool = False) -> str:
        def inner(part: model.Type) -> str:
            return self._type(part, side, readonly)

        prefix = "readonly " * readonly
        match kind:
            case model.Scalar("integer", int(magnitude)) if magnitude <= _MAX_SAFE_INTEGER:
                return "number"
            case model.Scalar("bytes") if side == "Input":
                return "Uint8Array | Base64"
            case model.Scalar(name):
                return _SCALARS.get(name, name)
            case model.Nullable(value):
                return f"{inner(value)} | null"
            case model.List(item):
                text = inner(item)
                return f"{prefix}({text})[]" if " " in text else f"{prefix}{text}[]"
            case model.Map(None, value):
                return f"Record<string, {inner(value)}>"
            case model.Map(model.Enum() as key, value):
                return f"{{ [key in {inner(key)}]?: {inner(value)} }}"
            case model.Tuple(items=items):
                return f"{prefix}[{', '.join(map(inner, items))}]"
            case model.Union(members=members):
                return " | ".join(dict.fromkeys(map(inner, members)))
            case model.Enum(title="", values=values):
                return " | ".join(map(_literal, values))
        assert isinstance(kind, model.Declared)
        return self._names[kind]


def _required_credentials(binding: model.Binding) -> list[str]:
    return [name for name, field in binding.contract.references.items() if field.required]


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return quote(value, utf16=True)
    return str(value).lower() + "n" * (type(value) is int and abs(value) > _MAX_SAFE_INTEGER)


def _comment(text: str, indent: str = "") -> str:
    # After an @, the compiler and editors would act on a word such as ts-ignore or deprecated.
    text = re.sub(r"(?<!\w)@", r"\\@", text.replace("*/", "*\\/"))
    lines = comment_lines(text, _WIDTH - len(indent) - len("/**  */"))
    if len(lines) <= 1:
        return "".join(f"{indent}/** {line} */\n" for line in lines)
    body = "".join(f"{indent} * {line}".rstrip() + "\n" for line in lines)
    return f"{indent}/**\n{body}{indent} */\n"
