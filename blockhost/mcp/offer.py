"""The operator's choice of which blocks are tools, and of the credentials that they use."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase

from blockhost._errors import ConfigError
from blockhost.v1 import blockhost_pb2 as pb


@dataclass(frozen=True)
class Offer:
    only: Sequence[str] = ()
    approved: Collection[str] = ()
    credentials: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The id of a credential, by the names of a block and of its field."""
    user_id: str = ""

    def selects(self, name: str) -> bool:
        return not self.only or any(fnmatchcase(name, pattern) for pattern in self.only)

    def obstacle(self, block: pb.Block) -> str:
        """Returns why a selected block is not a tool, or "" if it is one."""
        if block.disabled:
            return "it is disabled"
        bound = self.credentials.get(block.name, {})
        # An automatic credential is needed even if its input is optional.
        needed = [
            each.name for each in block.credential_fields if each.required or each.input_field
        ]
        flags = [f"--credential {block.name}.{name}=ID" for name in needed if name not in bound]
        reasons = ["it needs a credential"] if flags else []
        if block.is_sensitive_action and block.name not in self.approved:
            reasons.append("it is a sensitive action")
            flags.append(f"--approve {block.name}")
        return f"{' and '.join(reasons)}; add {' '.join(flags)}" if flags else ""

    def check(self, blocks: Sequence[pb.Block]) -> None:
        """Raises ConfigError if a flag names something that the host does not have."""
        by_name = {block.name: block for block in blocks}
        for pattern in self.only:
            if not any(fnmatchcase(name, pattern) for name in by_name):
                raise ConfigError(f'--only "{pattern}" matches no block', _hint(pattern, by_name))
        for flag, names in (("--approve", self.approved), ("--credential", self.credentials)):
            for name in names:
                if name not in by_name:
                    raise ConfigError(f'{flag}: there is no block "{name}"', _hint(name, by_name))
        for name, bound in self.credentials.items():
            known = [each.name for each in by_name[name].credential_fields]
            for unknown in sorted(bound.keys() - set(known)):
                raise ConfigError(
                    f'--credential: block "{name}" has no credential field "{unknown}"',
                    f"it has {', '.join(known) or 'none'}",
                )


def parse_bindings(texts: Sequence[str]) -> dict[str, dict[str, str]]:
    """Reads the values of `--credential`. Raises ConfigError."""
    bindings: dict[str, dict[str, str]] = {}
    for text in texts:
        place, _, id = text.partition("=")
        block, _, name = place.partition(".")
        if not (block and name and id):
            # The text is not repeated, because it may be a secret that was pasted by mistake.
            raise ConfigError(
                "--credential takes BLOCK.FIELD=ID", "such as SendEmailBlock.credentials=smtp"
            )
        if bindings.setdefault(block, {}).setdefault(name, id) != id:
            raise ConfigError(f"--credential gives {place} two ids", "choose one")
    return bindings


def _hint(name: str, known: Collection[str]) -> str:
    near = get_close_matches(name, list(known), 1)
    return f'did you mean "{near[0]}"?' if near else "`blockhost list` shows the blocks' names"
