"""How a block declares what a run of it costs, in credits."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from pydantic import BaseModel, ConfigDict

BlockClass = TypeVar("BlockClass", bound=type)


class BlockCostType(StrEnum):
    RUN = "run"
    BYTE = "byte"
    SECOND = "second"
    ITEMS = "items"
    COST_USD = "cost_usd"
    TOKENS = "tokens"

    @property
    def is_dynamic(self) -> bool:
        """Whether the price is known only after the run has ended."""
        return self not in (BlockCostType.RUN, BlockCostType.BYTE)


class BlockCost(BaseModel):
    """A price of `cost_amount` credits for each `cost_divisor` units.

    It applies to the runs whose input fits `cost_filter`.
    """

    model_config = ConfigDict(defer_build=True)

    cost_amount: int
    cost_type: BlockCostType
    cost_filter: dict[str, Any]
    cost_divisor: int

    def __init__(
        self,
        cost_amount: int,
        cost_type: BlockCostType = BlockCostType.RUN,
        cost_filter: dict[str, Any] | None = None,
        cost_divisor: int = 1,
        **ignored: Any,
    ) -> None:
        super().__init__(
            cost_amount=cost_amount,
            cost_type=cost_type,
            cost_filter=cost_filter or {},
            cost_divisor=max(1, cost_divisor),
        )


# The key is the exact class, so a subclass does not inherit a price.
_declared: WeakKeyDictionary[type, list[BlockCost]] = WeakKeyDictionary()


def cost(*costs: BlockCost) -> Callable[[BlockClass], BlockClass]:
    """Returns a class decorator that prices a block. The first cost whose filter fits applies."""

    def declare(block_class: BlockClass) -> BlockClass:
        if costs:
            _declared[block_class] = list(costs)
        return block_class

    return declare


def declared_costs(block_class: type) -> list[BlockCost] | None:
    """Returns the costs that `@cost` gave to exactly this class, or None."""
    return _declared.get(block_class)
