"""A folder in the manner of AutoGPT's, whose own `__init__.py` needs the platform."""

from backend.util.cache import cached

get_blocks = cached(dict)
