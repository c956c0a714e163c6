"""A stand-in for a vendor's object in a block's fixture."""

from typing import Any


class MockObject:
    """Holds any attributes. An unknown one reads as None, and a call returns the object."""

    def __init__(self, /, **attributes: Any) -> None:
        vars(self).update(attributes)

    def __getattr__(self, name: str) -> Any:
        # copy, pickle and pydantic probe for such names, and would call the None.
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)
        return None

    def __call__(self, /, *args: Any, **kwargs: Any) -> "MockObject":
        return self

    def __repr__(self) -> str:
        attributes = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"MockObject({attributes})"
