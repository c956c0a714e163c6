"""What a run used, as the block reports it."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

ProviderCostType = Literal[
    "cost_usd", "tokens", "characters", "sandbox_seconds", "walltime_seconds", "per_run", "items"
]


class NodeExecutionStats(BaseModel):
    """Usage figures. A block adds to its own with `self.merge_stats(NodeExecutionStats(...))`."""

    model_config = ConfigDict(extra="allow", arbitrary_types_allowed=True)

    error: BaseException | str | None = None
    walltime: float = 0
    cputime: float = 0
    input_size: int = 0
    output_size: int = 0
    llm_call_count: int = 0
    llm_retry_count: int = 0
    input_token_count: int = 0
    output_token_count: int = 0
    cache_read_token_count: int = 0
    cache_creation_token_count: int = 0
    cost: int = 0
    reconciled_cost_delta: int = 0
    extra_steps: int = 0
    provider_cost: float | None = None
    provider_cost_type: ProviderCostType | None = None
    cleared_inputs: dict[str, list[str]] | None = None
    cleared_outputs: dict[str, list[str]] | None = None

    def __iadd__(self, other: "NodeExecutionStats") -> Self:
        if not isinstance(other, NodeExecutionStats):
            return NotImplemented
        for name in type(self).model_fields:
            addition = getattr(other, name, None)
            if addition is not None:
                setattr(self, name, _combine(getattr(self, name), addition))
        return self


def _combine(current: Any, addition: Any) -> Any:
    if isinstance(current, dict) and isinstance(addition, dict):
        return current | addition
    if isinstance(current, list) and isinstance(addition, list):
        return current + addition
    if isinstance(current, int | float) and isinstance(addition, int | float):
        return current + addition
    return addition
