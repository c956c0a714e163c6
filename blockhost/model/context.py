"""Where a run belongs, in the caller's terms."""

import msgspec


class RunContext(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """The proto's `RunContext`. An empty field is one that the caller left out."""

    graph_id: str = ""
    graph_version: int = 0
    node_id: str = ""
    graph_exec_id: str = ""
    node_exec_id: str = ""
    user_id: str = ""
    user_timezone: str = ""
    # These two are not in the proto's message. The host sets them when it completes the context.
    idempotency_key: str | None = None
    batch_index: int | None = None

    def completed(self, stem: str, key: str = "", index: int | None = None) -> "RunContext":
        """Returns the context with every id filled in. `stem` comes from `new_id_stem`."""
        return RunContext(
            self.graph_id or stem + "1",
            self.graph_version or 1,
            self.node_id or stem + "2",
            self.graph_exec_id or stem + "3",
            self.node_exec_id or stem + "4",
            self.user_id or stem + "5",
            self.user_timezone or "UTC",
            key or None,
            index,
        )

    def ids(self) -> dict[str, str]:
        """Returns the ids that are set, by the names of their fields."""
        return {name: value for name in _IDS if (value := getattr(self, name))}


NO_CONTEXT = RunContext()
CALLER_FIELDS = RunContext.__struct_fields__[:-2]
"""The fields that a request can set."""
_IDS = ("graph_id", "node_id", "graph_exec_id", "node_exec_id", "user_id")
