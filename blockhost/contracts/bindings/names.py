"""Makes identifiers from users' text. Each starts with a capital, so none is a reserved word."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, count

from blockhost.contracts.bindings.model import Binding, Declared, Place

_MAX_LENGTH = 64


def pascal(text: str, initialisms: frozenset[str] = frozenset()) -> str:
    """Returns the text in PascalCase.

    The result may be empty or start with a digit, so it is not always an identifier by itself.
    """
    words = []
    for run in re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text)):
        for word in re.split(r"(?<=[a-z0-9])(?=[A-Z])", run):
            if word.upper() in initialisms:
                word = word.upper()
            elif text.isupper():
                word = word.lower()
            words.append(word[0].upper() + word[1:])
    # Keep groups of digits apart, so that "v1.10" and "v11.0" get different names.
    spaced = re.sub(r"(?<=\d) (?=\d)", "_", " ".join(words))
    return "".join(filter(_is_portable, spaced))[:_MAX_LENGTH]


def _is_portable(character: str) -> bool:
    fits_go = character.isalpha() or character.isdecimal() or character == "_"
    return fits_go and f"a{character}".isidentifier()


def exported(name: str) -> str:
    return name if name and unicodedata.category(name[0]) == "Lu" else f"X{name}"


class Scope:
    """Hands out each name once."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(reserved)

    def claim(self, *wishes: str, patterns: Sequence[str] = ("{}",)) -> str:
        """Takes and returns the first of `wishes` that is free in each pattern.

        If none is free, it adds a number to the first.
        """
        first = exported(wishes[0])
        joint = "_" if first[-1].isdigit() else ""
        options = chain(map(exported, wishes), (f"{first}{joint}{n}" for n in count(2)))
        name = next(o for o in options if self._taken.isdisjoint(p.format(o) for p in patterns))
        self._taken.update(pattern.format(name) for pattern in patterns)
        return name


class Names:
    """The names of one package. Blocks are named first, so that a model never takes theirs."""

    def __init__(
        self,
        bindings: list[Binding],
        declared: list[Declared],
        reserved: Iterable[str],
        patterns: Sequence[str],
        style: Callable[[str], str] = pascal,
    ) -> None:
        """`patterns` are the names that each block needs, such as "{}Input"."""
        self._style = style
        self.scope = Scope(reserved)
        self._stems = {
            name: self.scope.claim(
                style(name.removesuffix("Block")), style(name), patterns=patterns
            )
            for name in sorted(binding.contract.name for binding in bindings)
        }
        self._types: dict[Declared, str] = {
            binding.input: self.stem(binding) + "Input" for binding in bindings
        }
        titles = Counter(style(each.title) for each in declared)
        for each in sorted(declared, key=lambda each: not each.title):
            self._types[each] = self.scope.claim(*self._wishes(each, titles))

    def stem(self, binding: Binding) -> str:
        """Returns the block's name without "Block"."""
        return self._stems[binding.contract.name]

    def __getitem__(self, declared: Declared) -> str:
        return self._types[declared]

    def _wishes(self, declared: Declared, titles: Counter[str]) -> list[str]:
        place, stem = declared.place, self._stems[declared.place.block]
        if not declared.title:
            owner, steps = self._owner(place), "".join(map(self._style, place.steps))
            return [owner + steps, owner + place.side + steps]
        title = self._style(declared.title)
        # If two types have the same title, both get a prefix. Otherwise chance would decide which
        # of them kept the plain title.
        unqualified = [title] if titles[title] == 1 and title else []
        return [*unqualified, stem + title, stem + place.side + title]

    def _owner(self, place: Place) -> str:
        return self._types[place.owner] if place.owner else self._stems[place.block]
