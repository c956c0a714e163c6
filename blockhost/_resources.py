"""Where the starter blocks and the proto files are, in a wheel or in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def _folder(name: str) -> Path:
    # An editable install runs from the checkout, which has no `_data`.
    packed = _PACKAGE / "_data" / name
    return packed if packed.is_dir() else _PACKAGE.parent / name


def starter_blocks() -> Path:
    return _folder("blocks")


def proto_root() -> Path:
    return _folder("proto")
