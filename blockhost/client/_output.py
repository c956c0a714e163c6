"""One output of a run. Both results and errors carry outputs."""

import json
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Output:
    """One whole value on a pin. `json` is its text, exactly as the host sent it."""

    name: str
    json: str
    redacted: bool = False

    @property
    def value(self) -> Any:
        """The parsed value. Each access parses `json` again."""
        return json.loads(self.json)
