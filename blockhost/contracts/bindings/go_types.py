"""The Go form of each type. Its struct tags are read by runtime/values.go."""

import re
import unicodedata
from typing import Any

from blockhost.contracts.bindings import gofmt, model
from blockhost.contracts.bindings.gofmt import Row, comment, tags
from blockhost.contracts.bindings.names import Names, Scope, pascal
from blockhost.contracts.bindings.text import paragraphs

_INITIALISMS = frozenset({
    "API", "CPU", "CSS", "CSV", "DNS", "HMAC", "HTML", "HTTP", "HTTPS", "ID", "IP", "JSON", "SMTP",
    "SQL", "SSH", "TCP", "TLS", "TTL", "UDP", "URI", "URL", "UUID", "XML",
})  # fmt: skip
_SCALARS = {
    "string": ("string", "String"),
    "bytes": ("[]byte", "Bytes"),
    "file": ("blockhost.FileRef", "File"),
    "integer": ("int64", "Int"),
    "number": ("float64", "Float"),
    "boolean": ("bool", "Bool"),
    "vault id": ("VaultID", ""),
    "null": ("any", ""),
    "any": ("any", ""),
}
"""The Go type, and its field's name in a union."""
_SYMBOLS = {"!": "NOT", "-": "MINUS", ".": "DOT", "/": "SLASH", "\t": "TAB", "\n": "NEWLINE"}
_MAX_INT64 = 2**63 - 1
_METHODS = ("MarshalJSON", "UnmarshalJSON")

_JSON_METHODS = """
// MarshalJSON implements json.Marshaler.
func (v {name}) MarshalJSON() ([]byte, error) {{
	return marshalWire(v)
}}

// UnmarshalJSON implements json.Unmarshaler.
func (v *{name}) UnmarshalJSON(data []byte) error {{
	return unmarshalWire(data, v)
}}
"""


def style(text: str) -> str:
    return pascal(text, _INITIALISMS)


class GoTypes:
    def __init__(self, names: Names, big_integers: bool) -> None:
        self._names, self._big_integers = names, big_integers
        self.uses_big = False

    def name(self, kind: model.Type) -> str:
        match kind:
            case model.Scalar("integer", magnitude) if self._is_big(magnitude):
                self.uses_big = True
                return "*big.Int"
            case model.Scalar(name):
                return _SCALARS[name][0]
            case model.Nullable(value):
                return "*" + self.name(value).removeprefix("*")
            case model.List(item):
                return "[]" + self.name(item)
            case model.Map(key, value):
                return f"map[{self.name(key) if key else 'string'}]{self.name(value)}"
            case model.Enum() if not fits_constants(kind):
                return self.name(model.Scalar("integer", _MAX_INT64 + 1))
        assert isinstance(kind, model.Declared)
        return self._names[kind]

    def nilable(self, kind: model.Type) -> str:
        """Returns a Go type for `kind` that can be nil, to say that there is no value."""
        name = self.name(kind.value if isinstance(kind, model.Nullable) else kind)
        return name if name == "any" or name.startswith(("*", "[]", "map[")) else f"*{name}"

    def declaration(self, declared: model.Declared, summary: str = "") -> str:
        name = self._names[declared]
        match declared:
            case model.Enum():
                usual, code = "is one of the constants below", self._enum(declared, name)
            case model.Struct():
                usual, code = "is a JSON object", self._struct(declared, name)
            case model.Union(members=members):
                scope = Scope(_METHODS)
                members = sorted(members, key=_precedence)
                cells = [(scope.claim(self._member(m)), self.nilable(m)) for m in members]
                usual, code = "has exactly one field set", _positional(name, cells, "oneof")
            case model.Tuple(items=items):
                cells = [(f"Item{n}", self._by_value(item)) for n, item in enumerate(items)]
                usual, code = "is a JSON array of these items", _positional(name, cells, "item")
        return comment(paragraphs(f"{name} {summary or usual}.", declared.description)) + code

    def _is_big(self, magnitude: int | None) -> bool:
        return self._big_integers if magnitude is None else magnitude > _MAX_INT64

    def _by_value(self, kind: model.Type) -> str:
        """Returns the Go type, as a pointer if it is a struct that contains itself."""
        return "*" * (isinstance(kind, model.Struct) and kind.recursive) + self.name(kind)

    def _member(self, kind: model.Type) -> str:
        match kind:
            case model.Scalar(name):
                return _SCALARS[name][1]
            case model.List():
                return "List"
            case model.Map():
                return "Map"
            case model.Declared(title=title) if title:
                return style(title)
            case model.Enum():
                return _SCALARS[kind.kind][1] + "Choice"
        return "Tuple" if isinstance(kind, model.Tuple) else "Object"

    def _enum(self, enum: model.Enum, name: str) -> str:
        labels = [self._names.scope.claim(name + _label(value)) for value in enum.values]
        rows = [
            Row((label, name, f"= {_literal(value)}"))
            for label, value in zip(labels, enum.values, strict=True)
        ]
        listed = "".join(f"\t\t{label},\n" for label in labels)
        return (
            f"type {name} {_SCALARS[enum.kind][0]}\n\n"
            f"// The values of {name}.\nconst (\n{gofmt.table(rows)})\n\n"
            f"func ({name}) choices() []any {{\n\treturn []any{{\n{listed}\t}}\n}}\n"
        )

    def _struct(self, struct: model.Struct, name: str) -> str:
        scope = Scope(_METHODS)
        rows = [self._field(field, scope) for field in struct.fields]
        if struct.extras:
            kind = self.name(model.Map(None, struct.extras))
            cells = (scope.claim("Extra"), kind, tags(json="-", wire="extra"))
            rows.append(Row(cells, "The fields that are not declared."))
        is_plain = not struct.extras and all(_fits_tag(field.name) for field in struct.fields)
        return gofmt.struct(name, rows) + ("" if is_plain else _JSON_METHODS.format(name=name))

    def _field(self, field: model.Field, scope: Scope) -> Row:
        option = "" if field.required else ",omitzero"
        if _fits_tag(field.name):
            tag = tags(json=field.name + option)
        else:
            tag = tags(json=option, key=field.name)
        kind = self._by_value(field.type) if field.required else self._optional(field)
        return Row((scope.claim(style(field.name)), kind, tag), field.description)

    def _optional(self, field: model.Field) -> str:
        """Returns a Go type whose zero value can mean "unset", as it is not a valid value."""
        kind = field.type
        if isinstance(kind, model.Nullable):
            if not field.null_is_default:
                return f"Nullable[{self.name(kind.value).removeprefix('*')}]"
            kind = kind.value
        is_word = isinstance(kind, model.Enum) and kind.kind == "string" and "" not in kind.values
        is_name = kind in (model.Scalar("vault id"), model.Scalar("file"))
        return self.name(kind) if is_word or is_name else self.nilable(kind)


def fits_constants(declared: model.Declared) -> bool:
    if not isinstance(declared, model.Enum) or declared.kind != "integer":
        return True
    return all(abs(value) <= _MAX_INT64 for value in declared.values)


def _precedence(member: model.Type) -> int:
    """Ranks a union's members, narrowest first.

    A value is decoded into the first member that it fits, and plain text may look like base64
    or like a file's reference.
    """
    if isinstance(member, model.Scalar):
        return {"number": 2, "bytes": 2, "file": 2}.get(member.kind, 1)
    return {model.Enum: 0, model.Map: 2}.get(type(member), 1)


def _positional(name: str, cells: list[tuple[str, str]], role: str) -> str:
    rows = [Row((*pair, tags(wire=role))) for pair in cells]
    return gofmt.struct(name, rows) + _JSON_METHODS.format(name=name)


def _fits_tag(name: str) -> bool:
    """Returns whether encoding/json accepts this name in a struct tag."""
    return name != "-" and re.fullmatch(r"[\w$@./-]+", name, re.ASCII) is not None


def _label(value: Any) -> str:
    if isinstance(value, str):
        spelt = " ".join(_SYMBOLS.get(each) or unicodedata.name(each, "") for each in value)
        return style(value) or style(spelt.replace(" SIGN", "")) or "Empty"
    return style(str(value).replace("-", "minus ").replace(".", " point "))


def _literal(value: Any) -> str:
    return gofmt.string(value) if isinstance(value, str) else str(value).lower()
