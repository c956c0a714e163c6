"""Writes the Go bindings: one package, on top of the Go client."""

import re
from importlib import resources

from blockhost.contracts.bindings import gofmt, model
from blockhost.contracts.bindings.go_types import GoTypes, fits_constants, style
from blockhost.contracts.bindings.gofmt import Row, comment
from blockhost.contracts.bindings.names import Names, Scope
from blockhost.contracts.bindings.reader import read_model
from blockhost.contracts.bindings.text import HEADER, paragraphs
from blockhost.contracts.export import Contract

_RUNTIME = ("calls", "values", "encode", "decode")
_EXPORTED = re.compile(r"^(?:func|type) ([A-Z]\w*)", re.MULTILINE)
_OF_A_BLOCK = ("{}Input", "{}Event", "{}Result", "Run{}", "Stream{}", "Batch{}")

_BLOCK = """\
var block{stem} = boundBlock[{stem}Input, {event}, {result}]{{
	id:     {block_id},
	digest: {digest},
	event:  {read_event},
	result: {read_result},
}}
"""

_FUNCTION = """\
func {verb}{stem}(ctx context.Context, client *blockhost.Client, {parameters}, options ...Option) \
{returns} {{
	return block{stem}.{method}(ctx, client, {arguments}, options)
}}
"""

_CASE = """\
	case {pin}:
		event := {event}{{Raw: output}}
		err := decodePin(output, &event.Value)
		return event, err
"""

_READERS = """\
func eventOf{stem}(output blockhost.Output) ({stem}Event, error) {{
	switch output.Name {{
{cases}	}}
	return nil, errUnknownPin
}}

func resultOf{stem}(raw blockhost.Result) ({stem}Result, error) {{
	result := {stem}Result{{Raw: raw}}
	err := errors.Join(
{collects}	)
	return result, err
}}
"""


def render(blocks: list[Contract], package: str, big_integers: bool = False) -> dict[str, str]:
    """Returns the text of each file, by name."""
    folder = resources.files("blockhost.contracts.bindings") / "runtime"
    bodies = {
        name: (folder / f"{name}.go").read_text("utf-8").partition("\n")[2] for name in _RUNTIME
    }
    reserved = _EXPORTED.findall("".join(bodies.values()))
    bodies["blocks"] = _Package(read_model(blocks), reserved, big_integers).text()
    return {
        f"{name}.gen.go": f"{HEADER}\n\npackage {package}\n{bodies[name]}"
        for name in sorted(bodies)
    }


class _Package:
    def __init__(self, types: model.Model, reserved: list[str], big_integers: bool) -> None:
        self._bindings = types.bindings
        self._declared = list(filter(fits_constants, types.declared))
        self._names = Names(types.bindings, self._declared, reserved, _OF_A_BLOCK, style)
        self._types = GoTypes(self._names, big_integers)

    def text(self) -> str:
        parts = [part for binding in self._bindings for part in self._block(binding)]
        parts += map(self._types.declaration, self._declared)
        needs = {
            "context": True,
            "errors": any(binding.pins for binding in self._bindings),
            "iter": True,
            "math/big": self._types.uses_big,
        }
        imports = "".join(f'\t"{name}"\n' for name, needed in needs.items() if needed)
        return "\n".join([f'\nimport (\n{imports}\n\t"blockhost"\n)\n', *parts])

    def _block(self, binding: model.Binding) -> list[str]:
        block, stem, typed = binding.contract, self._names.stem(binding), bool(binding.pins)
        event = f"{stem}Event" if typed else "blockhost.Output"
        result = f"{stem}Result" if typed else "blockhost.Result"
        bound = _BLOCK.format(
            stem=stem,
            event=event,
            result=result,
            block_id=gofmt.string(block.id),
            digest=gofmt.string(block.schema_digest),
            read_event=f"eventOf{stem}" if typed else f"unchanged[{event}]",
            read_result=f"resultOf{stem}" if typed else f"unchanged[{result}]",
        )
        return [
            self._types.declaration(binding.input, f"is the input of {block.name}"),
            *self._functions(binding, event, result),
            *(self._outputs(binding.pins, stem, block.name) if binding.pins else ()),
            bound,
        ]

    def _functions(self, binding: model.Binding, event: str, result: str) -> list[str]:
        block, stem = binding.contract, self._names.stem(binding)
        single = (f"input {stem}Input", "input")
        batch = (f"inputs []{stem}Input, concurrency int", "inputs, concurrency")
        calls = [
            ("Run", "to its end and collects the outputs", single, f"({result}, error)"),
            ("Stream", "and yields each output as it comes", single, f"iter.Seq2[{event}, error]"),
            ("Batch", "once for each input", batch, f"iter.Seq2[BatchItem[{result}], error]"),
        ]
        about = paragraphs(binding.notes, block.description)
        return [
            comment(paragraphs(f"{verb}{stem} runs {block.name} {how}.", about))
            + _FUNCTION.format(
                verb=verb,
                stem=stem,
                method=verb.lower(),
                parameters=parameters,
                arguments=arguments,
                returns=returns,
            )
            for verb, how, (parameters, arguments), returns in calls
        ]

    def _outputs(self, pins: list[model.Field], stem: str, block: str) -> list[str]:
        scope, rows, events, cases, collects = Scope(["Raw"]), [], [], "", ""
        for pin in pins:
            field = scope.claim(style(pin.name), style(pin.name) + "Pin")
            event = self._names.scope.claim(f"{stem}{field}Event")
            kind = self._types.name(pin.type)
            if isinstance(pin.type, model.Nullable):
                kind = self._types.nilable(pin.type)
            rows.append(Row((field, f"[]{kind}"), pin.description))
            summary = f"{event} is a value on the pin {gofmt.string(pin.name)}."
            events.append(
                comment(paragraphs(summary, pin.description))
                + gofmt.struct(event, [Row(("Value", kind)), Row(("Raw", "blockhost.Output"))])
                + gofmt.empty_function(f"\nfunc ({event}) is{stem}Event()")
            )
            cases += _CASE.format(pin=gofmt.string(pin.name), event=event)
            collects += f"\t\tcollectPin(raw, {gofmt.string(pin.name)}, &result.{field}),\n"
        rows.append(Row(("Raw", "blockhost.Result"), "The run's id, usage and outputs as JSON."))
        return [
            comment(f"{stem}Result holds the values of each pin of {block}, in order.")
            + gofmt.struct(f"{stem}Result", rows),
            comment(f"{stem}Event is one output of {block}. Each pin has a type that is one.")
            + f"type {stem}Event interface {{\n\tis{stem}Event()\n}}\n",
            *events,
            _READERS.format(stem=stem, cases=cases, collects=collects),
        ]
