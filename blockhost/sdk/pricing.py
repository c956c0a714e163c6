"""Works out how many credits one run of a block costs."""

from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from math import ceil, isfinite
from typing import Any, ClassVar, Protocol

from pydantic_core import SchemaValidator, core_schema

from blockhost.model.policy import TOKEN_KINDS
from blockhost.sdk.costs import BlockCost, BlockCostType, declared_costs
from blockhost.sdk.providers.registry import AutoRegistry
from blockhost.sdk.schema import BlockSchema
from blockhost.sdk.stats import NodeExecutionStats
from blockhost.sdk.values.class_cache import class_cache
from blockhost.sdk.values.encoding import to_jsonable

TokenRates = Mapping[str, Mapping[str, float]]

_NUMBER_OR_BOOL = SchemaValidator(
    core_schema.union_schema([core_schema.float_schema(), core_schema.bool_schema()])
)


class Priced(Protocol):
    """The attributes of a `Block` that its price depends on."""

    token_rates: ClassVar[TokenRates]

    @property
    def input_schema(self) -> type[BlockSchema]: ...


def costs_of(block: Priced) -> list[BlockCost]:
    """Returns the block's own costs, or else the base costs of its credentials' provider."""
    declared = declared_costs(type(block))
    if declared is not None:
        return declared
    for name in _provider_names(block.input_schema):
        provider = AutoRegistry.get_provider(name)
        if provider and provider.base_costs:
            return provider.base_costs
    return []


@class_cache
def _provider_names(schema: type[BlockSchema]) -> list[str]:
    fields = schema.get_credentials_fields()
    infos = schema.get_credentials_fields_info() if fields else {}
    return [name for field in fields for name in sorted(infos[field].provider)]


def credits_for(
    block: Priced,
    input_data: dict[str, Any],
    *,
    input_size: int,
    wall_time: float,
    stats: NodeExecutionStats | None,
    token_rates: TokenRates,
) -> int:
    """Returns the price of one run. The operator's `token_rates` override the block's own."""
    entry = matching_cost(block, input_data)
    if entry is None:
        return 0
    amount = entry.cost_amount
    reported = _exact(stats.provider_cost) if stats else Fraction()
    unit = stats.provider_cost_type if stats else None
    match entry.cost_type:
        case BlockCostType.RUN:
            return amount
        case BlockCostType.BYTE:
            return int(input_size * amount)
        case BlockCostType.SECOND:
            return ceil(_exact(wall_time) / entry.cost_divisor) * amount
        case BlockCostType.ITEMS:
            return ceil(reported / entry.cost_divisor) * amount if unit == "items" else 0
        case BlockCostType.COST_USD:
            return max(0, ceil(reported * amount)) if unit in ("cost_usd", None) else 0
        case BlockCostType.TOKENS:
            model = str(_given(block, input_data, "model"))
            return _token_credits(token_rates.get(model, block.token_rates.get(model, {})), stats)


def matching_cost(block: Priced, input_data: dict[str, Any]) -> BlockCost | None:
    """Returns the first of the block's costs whose filter fits the input, or None."""
    for entry in costs_of(block):
        wanted = to_jsonable(entry.cost_filter)
        if all(_matches(value, _given(block, input_data, key)) for key, value in wanted.items()):
            return entry
    return None


def _given(block: Priced, input_data: dict[str, Any], key: str) -> Any:
    """Returns one input as the block sees it, so that leaving out a default changes no price."""
    value = input_data.get(key)
    field = block.input_schema.model_fields.get(key)
    if value is None and field is not None and not field.is_required():
        value = field.get_default(call_default_factory=True, validated_data=input_data)
    return to_jsonable(value)


def _matches(wanted: Any, given: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(given, dict):
        return all(_matches(value, given.get(key)) for key, value in wanted.items())
    if isinstance(wanted, int | float) and isinstance(given, str):
        with suppress(ValueError):  # The block read "yes" as True, and "5" as 5.
            given = _NUMBER_OR_BOOL.validate_python(given)
    return bool(wanted == given) if wanted else not given


def _token_credits(rates: Mapping[str, float], stats: NodeExecutionStats | None) -> int:
    if stats is None or rates.keys().isdisjoint(TOKEN_KINDS):
        return ceil(_exact(rates.get("flat")))
    total = sum(
        _exact(getattr(stats, f"{kind}_token_count")) * _exact(rates.get(kind))
        for kind in TOKEN_KINDS
    )
    return ceil(Fraction(total, 1_000_000))


def _exact(number: float | None) -> Fraction:
    """Returns the number as the decimal that was written, or 0 if it is not positive and finite.

    With binary floats, $0.07 at 100 credits a dollar would be rounded up to 8 credits.
    """
    return Fraction(str(number)) if number and isfinite(number) and number > 0 else Fraction()
