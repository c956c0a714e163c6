"""Looks for signs that one block file affects another which does not import it."""

import re

from blockhost.discovery.reports import Findings
from blockhost.model.catalog import Source

# With these, a file can reach other files, or change what they import, without naming them.
_REACHES_OUT = re.compile(
    rb"sys\.(path|modules|meta_path)\b|import_module|__import__|__subclasses__|AutoRegistry"
    rb"|\bget_blocks?\("
)


class Interference:
    """Collects the findings of all children. Once `is_possible` is set, it stays so."""

    def __init__(self, sources: dict[str, Source]) -> None:
        self._text = b"\n".join(source.text for source in sources.values())
        self._prices: dict[str, str | None] = {}
        self._variables: set[str] = set()
        self._path_changed = False
        self._import_failed = False
        self.is_possible = _REACHES_OUT.search(self._text) is not None

    def note(self, findings: Findings, *, in_order: bool) -> None:
        """`in_order` says that the file was examined after all earlier ones, by the same child."""
        effects = findings.effects
        for provider, prices in effects.prices.items():
            # A block's costs would depend on which of the provider's builders came before it.
            self.is_possible |= self._prices.setdefault(provider, prices) != prices
        for variable in effects.variables - self._variables:
            self.is_possible |= variable.lower().encode() in self._text.lower()
        self._variables |= effects.variables
        # A provider reads variables such as ACME_CLIENT_ID, which no file has to spell out.
        prefixes = tuple(f"{provider.upper()}_" for provider in self._prices)
        self.is_possible |= any(variable.startswith(prefixes) for variable in self._variables)
        self._path_changed |= effects.path_changed
        if findings.failures and not in_order:
            # The file may rely on an earlier one, as when it uses `xml.dom` after `import xml`.
            self.is_possible |= not findings.cannot_import
            self._import_failed = True
        self.is_possible |= self._path_changed and self._import_failed
