"""The names of `backend.sdk` that serve callers who keep a ledger of credits."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from blockhost.sdk.block import Block
from blockhost.sdk.pricing import credits_for, matching_cost
from blockhost.sdk.stats import NodeExecutionStats


class UsageTransactionMetadata(BaseModel):
    """What a charge was for, for a caller that keeps a ledger."""

    model_config = ConfigDict(defer_build=True)

    graph_exec_id: str | None = None
    graph_id: str | None = None
    node_id: str | None = None
    node_exec_id: str | None = None
    block_id: str | None = None
    block: str | None = None
    input: dict[str, Any] | None = None
    reason: str | None = None


def block_usage_cost(
    block: Block | type[Block],
    input_data: dict[str, Any],
    data_size: int = 0,
    run_time: float = 0,
    stats: NodeExecutionStats | None = None,
) -> tuple[int, dict[str, Any]]:
    """Returns the price of one run, and the filter of the cost that applied."""
    block = block() if isinstance(block, type) else block
    entry = matching_cost(block, input_data)
    credits = credits_for(
        block, input_data, input_size=data_size, wall_time=run_time, stats=stats, token_rates={}
    )
    return credits, entry.cost_filter if entry else {}
