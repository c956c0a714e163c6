import pytest

from blockhost.model.state import StateError
from blockhost.storage.memory import MemoryStateStore
from blockhost.storage.state import StateKey

ONE, TWO = StateKey("", "ann", "k"), StateKey("billing", "ann", "k")


async def test_a_full_store_refuses_and_keeps_what_it_has():
    store = MemoryStateStore(2000)
    for _ in range(3):
        await store.set(ONE, b"1" * 1000)
    for key, size in ((TWO, 1000), (ONE, 2000)):
        with pytest.raises(StateError, match="is full"):
            await store.set(key, b"2" * size)
    assert [await store.get(ONE), await store.get(TWO)] == [b"1" * 1000, None]
    await store.delete(ONE)
    await store.delete(ONE)
    await store.set(TWO, b"2" * 1000)
    with pytest.raises(StateError):
        await store.set(ONE, b"1" * 1000)


async def test_tiny_values_fill_it_too():
    store = MemoryStateStore(2000)
    with pytest.raises(StateError):
        for number in range(10):
            await store.set(StateKey("", "", str(number)), b"0")
