from enum import Enum

import pytest

from blockhost import (
    BlockCost,
    BlockCostType,
    CredentialsMetaInput,
    NodeExecutionStats,
    ProviderBuilder,
    SchemaField,
    cost,
)
from blockhost.compat.costs import block_usage_cost
from blockhost.sdk.pricing import costs_of, credits_for
from tests.sdk.schemas import block_of, inputs


class Model(Enum):
    SMALL = "small"
    LARGE = "large"


INPUT = inputs(model=(Model, SchemaField(Model.SMALL)), hd=(bool, SchemaField(False)))


def priced(*costs, schema=INPUT):
    block = block_of(None, input_schema=schema)
    cost(*costs)(type(block))
    return block


def charge(block, data=None, rates=None, **stats):
    reported = NodeExecutionStats(**stats) if stats else None
    return credits_for(
        block, data or {}, input_size=10, wall_time=4.1, stats=reported, token_rates=rates or {}
    )


@pytest.mark.parametrize(
    ("amount", "kind", "divisor", "stats", "credits"),
    [
        (3, "run", 1, {}, 3),
        (3, "byte", 1, {}, 30),
        (3, "second", 2, {}, 9),
        (3, "second", 0, {}, 15),
        (3, "items", 5, {"provider_cost": 11, "provider_cost_type": "items"}, 9),
        (3, "items", 5, {"provider_cost": 11}, 0),
        (100, "cost_usd", 1, {"provider_cost": 0.07}, 7),
        (100, "cost_usd", 1, {"provider_cost": 1e-9, "provider_cost_type": "cost_usd"}, 1),
        (100, "cost_usd", 1, {"provider_cost": 1, "provider_cost_type": "items"}, 0),
        (100, "cost_usd", 1, {"provider_cost": -1}, 0),
        (100, "cost_usd", 1, {"provider_cost": float("nan")}, 0),
        (100, "cost_usd", 1, {}, 0),
    ],
)
def test_each_type(amount, kind, divisor, stats, credits):
    assert charge(priced(BlockCost(amount, BlockCostType(kind), None, divisor)), **stats) == credits


def test_tokens_use_the_operators_rates_before_the_blocks():
    block = priced(BlockCost(99, BlockCostType.TOKENS))
    type(block).token_rates = {"small": {"input": 2, "output": 10, "cache_read": 1, "flat": 4}}
    used = {"input_token_count": 10**6, "output_token_count": 1, "cache_read_token_count": 10**6}
    assert charge(block, **used) == 4
    assert charge(block, rates={"small": {"input": 50}}, **used) == 50
    assert charge(block, rates={"small": {"flat": 7}}, **used) == 7
    assert charge(block, {"model": "large"}, **used) == 0
    assert charge(block) == 4


@pytest.mark.parametrize(
    ("data", "credits"),
    [
        ({"model": "large", "hd": True}, 9),
        ({"model": "large", "hd": "yes"}, 9),
        ({"model": "large", "hd": "no"}, 0),
        ({"model": "small", "options": {"a": 1, "b": 2}}, 5),
        ({}, 1),
        ({"model": None, "extra": ""}, 1),
        ({"extra": "set"}, 0),
    ],
)
def test_the_first_filter_that_fits_what_the_block_saw_applies(data, credits):
    block = priced(
        BlockCost(9, cost_filter={"model": Model.LARGE, "hd": True}),
        BlockCost(5, cost_filter={"options": {"a": 1}}),
        BlockCost(1, cost_filter={"model": "small", "extra": None}),
    )
    assert charge(block, data) == credits


def test_costs_come_from_the_exact_class_or_else_the_provider():
    provider = ProviderBuilder("priced").with_base_cost(2, BlockCostType.RUN).build()
    schema = inputs(credentials=(CredentialsMetaInput, provider.credentials_field()))
    own = priced(BlockCost(5, cost_filter={"a": 1}), schema=schema)
    assert block_usage_cost(own, {"a": 1}) == (5, {"a": 1})
    child = type("ChildBlock", (type(own),), {})
    assert costs_of(child(input_schema=schema)) == [BlockCost(2)]
    assert block_usage_cost(child, {}) == (0, {})


def test_which_types_are_dynamic():
    assert [kind for kind in BlockCostType if not kind.is_dynamic] == ["run", "byte"]
