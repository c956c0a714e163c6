"""Converts the values of numpy and pandas, without importing either.

A block that yields such a value has imported its library, so it is taken from `sys.modules`.
"""

import sys
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from blockhost.sdk.values.not_encodable import NotEncodable, no_json_form

_ATTOSECONDS_IN = {
    **{unit: 1000**step for step, unit in enumerate(["as", "fs", "ps", "ns", "us", "ms", "s"])},
    **{unit: n * 10**18 for unit, n in [("m", 60), ("h", 3600), ("D", 86_400), ("W", 604_800)]},
}
# Every power of ten up to this one is exact as a float64.
_EXACT_POWERS = 22
# Below this size, numpy's own formatting is quicker than a dozen operations on arrays.
_FEW_FLOATS = 64


@dataclass(frozen=True, slots=True)
class PlainArray:
    """Nested lists of finite numbers or booleans, whose items need not be looked at."""

    items: list[Any]
    dimensions: int


def library_of(kind: type) -> str:
    """Returns "numpy" or "pandas" if the class or one of its bases is theirs, and otherwise ""."""
    if "numpy" not in sys.modules:
        return ""
    packages = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
    return "pandas" if "pandas" in packages else "numpy" if "numpy" in packages else ""


def simplify(value: Any) -> Any:
    """Takes a value of either library one step toward a plain value."""
    return _from_pandas(value) if library_of(type(value)) == "pandas" else _from_numpy(value)


def is_table(value: object) -> bool:
    """Returns whether the value is a Series or a DataFrame, which can be an object or an array."""
    if library_of(type(value)) != "pandas":
        return False
    pandas = sys.modules["pandas"]
    return isinstance(value, pandas.Series | pandas.DataFrame)


def table_rows(table: Any, as_arrays: bool) -> Any:
    """Returns the cells of a Series or the rows of a DataFrame, without the index."""
    if table.ndim == 1:
        return _cells(table)
    columns = [_listed(_cells(column)) for _, column in table.items()]
    rows = zip(*columns, strict=True) if columns else [()] * len(table)
    if as_arrays:
        return list(map(list, rows))
    names = _labels(table, "columns")
    return [dict(zip(names, row, strict=True)) for row in rows]


def _from_pandas(value: Any) -> Any:
    pandas = sys.modules["pandas"]
    if value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, pandas.Timestamp):
        return value.isoformat() if value.nanosecond else value.to_pydatetime()
    if isinstance(value, pandas.Timedelta):
        return value.to_timedelta64()
    if isinstance(value, pandas.Period | pandas.Interval):
        return str(value)
    if isinstance(value, pandas.DataFrame):
        return dict(zip(_labels(value, "columns"), (c for _, c in value.items()), strict=True))
    if isinstance(value, pandas.Series):
        return dict(zip(_labels(value, "index"), _listed(_cells(value)), strict=True))
    if isinstance(value, pandas.MultiIndex):
        return value.tolist()
    if isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        return _cells(value)
    if isinstance(value, tuple):  # This is a row from `itertuples`.
        return [None if isinstance(cell, float) and cell != cell else cell for cell in value]
    raise no_json_form(value, "yield a Series, a DataFrame or its text")


def _labels(table: Any, axis: str) -> list[Any]:
    labels = getattr(table, axis)
    if labels.nlevels > 1 or not labels.is_unique:
        problem = "have several levels" if labels.nlevels > 1 else "repeat"
        remedy = "call reset_index()" if axis == "index" else "rename the columns"
        raise NotEncodable(
            f"the labels in the {axis} of a pandas.{type(table).__name__} {problem}, "
            f"so they cannot be keys in JSON; {remedy}"
        )
    return _listed(_cells(labels))


def _cells(column: Any) -> PlainArray | list[Any]:
    """Returns the values of a Series, an Index or an extension array. A missing one is None."""
    numpy = sys.modules["numpy"]
    missing = numpy.asarray(column.isna())
    dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
    if isinstance(dtype, numpy.dtype) and dtype.kind in "biuf":
        present = _array(numpy.asarray(column[~missing] if missing.any() else column, dtype=dtype))
    else:
        present = list(column[~missing])
    if not missing.any():
        return present
    cells = iter(_listed(present))
    return [None if gap else next(cells) for gap in missing.tolist()]


def _from_numpy(value: Any) -> Any:
    numpy = sys.modules["numpy"]
    if isinstance(value, float):
        return float(value)
    if isinstance(value, numpy.generic) and value.dtype.kind in "biuUS":
        return value.item()
    if type(value).__name__ == "MaskedConstant":
        return None
    if not isinstance(value, numpy.ndarray | numpy.generic):
        if isinstance(value, tuple | numpy.flatiter):
            return list(value)
        raise no_json_form(value, "yield an array, a scalar or its text")
    array = value if hasattr(value, "_mask") else numpy.asarray(value)
    return _array(array) if array.ndim else _listed(_array(array.reshape(1)))[0]


def _array(array: Any) -> PlainArray | list[Any]:
    """Returns the items of an array that has at least one dimension."""
    numpy, kind = sys.modules["numpy"], array.dtype.kind
    if names := array.dtype.names:
        if array.ndim > 1:
            return list(array)
        columns = [_listed(_array(array[name])) for name in names]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    if hasattr(array, "_mask"):
        return _masked(array)
    if kind in "mM" or (kind == "f" and array.itemsize > 8):
        if array.ndim > 1:
            return list(array)
        if kind == "f":  # A long double has more digits than a float.
            return [Decimal(text) for text in array.astype(str).tolist()]
        return _times(array) if kind == "M" else [*map(_duration, array)]
    if kind == "f" and array.itemsize < 8:
        array = _shortest(array)
    items: list[Any] = array.tolist()
    if kind in "biu" or (kind == "f" and numpy.isfinite(array).all()):
        return PlainArray(items, array.ndim)
    return items


def _masked(array: Any) -> PlainArray | list[Any]:
    numpy = sys.modules["numpy"]
    mask, data = numpy.ma.getmaskarray(array), numpy.asarray(array.data)
    if not mask.any():
        return _array(data)
    if array.ndim > 1:
        return list(array)
    cells = zip(mask.tolist(), _listed(_array(data)), strict=True)
    return [None if hidden else cell for hidden, cell in cells]


def _listed(items: PlainArray | list[Any]) -> list[Any]:
    return items.items if isinstance(items, PlainArray) else items


def _shortest(array: Any) -> Any:
    """Widens float32 or float16 to the float64 with the fewest digits that still reads back.

    A plain cast would turn 0.1 into 0.10000000149011612. Numpy's own formatting finds the same
    digits as this does, but takes over ten times as long as all the rest of the encoding.
    """
    numpy = sys.modules["numpy"]
    if array.size < _FEW_FLOATS or array.itemsize < 4:
        return array.astype(str).astype(float)
    narrow = array.ravel()
    with numpy.errstate(all="ignore"):
        wide = narrow.astype(float)
        magnitude = numpy.floor(numpy.log10(numpy.abs(wide)))
        # Six digits always survive a float32, and nine always identify it.
        in_reach = (magnitude >= 8 - _EXACT_POWERS) & (magnitude < 7)
        others = numpy.flatnonzero(~in_reach & numpy.isfinite(magnitude))
        wide[others] = narrow[others].astype(str).astype(float)
        powers = numpy.array([float(10**n) for n in range(_EXACT_POWERS + 1)])
        left = numpy.flatnonzero(in_reach)
        for digits in range(6, 10):
            scale = powers[(digits - 1 - magnitude[left]).astype(int).clip(0)]
            rounded = numpy.rint(wide[left] * scale) / scale
            reads_back = rounded.astype(array.dtype) == narrow[left]
            wide[left[reads_back]] = rounded[reads_back]
            left = left[~reads_back]
    return wide.reshape(array.shape)


def _times(array: Any) -> list[str | None]:
    """Returns ISO 8601 texts. `tolist` would give a bare integer for a time in nanoseconds."""
    numpy = sys.modules["numpy"]
    unit = numpy.datetime_data(array.dtype)[0]
    if unit in ("h", "m", "ms"):
        array = array.astype("datetime64[us]" if unit == "ms" else "datetime64[s]")
    texts = numpy.datetime_as_string(array).tolist()
    return [None if text == "NaT" else _without_idle_zeros(text) for text in texts]


def _without_idle_zeros(text: str) -> str:
    """Writes a time's fraction as `datetime.isoformat` does, unless that would lose digits."""
    whole, _, fraction = text.partition(".")
    fraction = fraction.rstrip("0")
    return f"{whole}.{fraction:0<6}" if fraction else whole


def _duration(value: Any) -> timedelta | str | None:
    numpy = sys.modules["numpy"]
    if numpy.isnat(value):
        return None
    unit, step = numpy.datetime_data(value.dtype)
    count = int(value.astype("int64")) * step
    sign = "-" if count < 0 else ""
    if unit in ("Y", "M"):
        return f"{sign}P{abs(count)}{unit}"
    if unit not in _ATTOSECONDS_IN:
        raise no_json_form(value, "give it a unit")
    attoseconds = count * _ATTOSECONDS_IN[unit]
    microseconds, rest = divmod(attoseconds, _ATTOSECONDS_IN["us"])
    seconds, fraction = divmod(abs(attoseconds), _ATTOSECONDS_IN["s"])
    if not rest and seconds < timedelta.max.days * 86_400:
        return timedelta(microseconds=microseconds)
    return f"{sign}PT{seconds}{f'.{fraction:018}'.rstrip('.0')}S"
