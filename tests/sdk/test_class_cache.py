"""Classes that a block defines in each run are freed after it."""

import gc
import weakref

from pydantic import BaseModel

from blockhost import Block, BlockCost, BlockSchemaInput, BlockSchemaOutput, SchemaField, cost
from blockhost.sdk.values.class_cache import class_cache
from blockhost.testing import run_block_sync


def run_a_block_of_new_classes():
    class Point(BaseModel):
        x: int

    class Input(BlockSchemaInput):
        point: Point = SchemaField()

    class Output(BlockSchemaOutput):
        point: Point = SchemaField()

    class Move(Block):
        def __init__(self):
            super().__init__(input_schema=Input, output_schema=Output)

        async def run(self, input_data, **kwargs):
            yield "point", Point(x=input_data.point.x + 1)

    @cost(BlockCost(1))
    class Priced(Move):
        pass

    for block in (Move, Priced):
        assert run_block_sync(block(), {"point": {"x": 1}}).outputs[0].value.x == 2
    return [weakref.ref(each) for each in (Point, Input, Output, Move, Priced)]


def test_no_cache_keeps_a_class_alive():
    classes = run_a_block_of_new_classes()
    gc.collect()
    gc.collect()
    assert [each() for each in classes] == [None] * 5


def test_a_result_is_kept_for_exactly_its_class_and_arguments():
    describe = class_cache(lambda cls, *rest: [cls.__name__, *rest])
    parent = type("Parent", (), {})
    child = type("Child", (parent,), {})
    assert describe(parent) is describe(parent)
    assert [describe(child), describe(parent, 1)] == [["Child"], ["Parent", 1]]
