import pytest

from tests.soak.soak import Level, check_levels, soak


@pytest.mark.slow
async def test_a_short_soak():
    seen = await soak(calls=3000, cancels=300, kills=9, seed=7, rounds=3)
    assert seen["cancelled"] == 300
    assert seen["kills"] > 0
    assert seen["DONE"] > 2000


def test_a_leak_is_noticed():
    with pytest.raises(AssertionError, match="descriptors grew"):
        check_levels([Level(50, 50, 40 + 2 * n, 9, 1, 3) for n in range(3)])
