"""Jinja templates that a caller may write."""

import asyncio
from collections.abc import Mapping
from typing import Any

from blockhost.sdk.host_work import host_work
from blockhost.sdk.lazy_import import import_in_thread


class TextFormatter:
    """Renders Jinja templates in a sandbox, with limits on time and size.

    Args:
        autoescape: escape values for HTML.
        strict: an undefined name is an error instead of empty text.
        keep_trailing_newline: keep the template's last line break, which Jinja drops.
    """

    def __init__(
        self, autoescape: bool = True, *, strict: bool = False, keep_trailing_newline: bool = False
    ) -> None:
        self._settings = (bool(autoescape), strict, keep_trailing_newline)

    async def format_string(
        self,
        template: str,
        values: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = 10,
        **kwargs: Any,
    ) -> str:
        """Renders the template. Keywords are further values. Any failure raises ValueError."""
        await import_in_thread("blockhost.sdk.templates.sandbox")
        from blockhost.sdk.templates.sandbox import Deadline, render

        deadline = Deadline(timeout)
        try:
            # In a thread, a slow template does not hold up the worker's other runs.
            return await asyncio.to_thread(
                host_work()(render),
                template,
                {**(values or {}), **kwargs},
                deadline,
                *self._settings,
            )
        finally:
            deadline.expire()  # This stops the thread if the run was cancelled.
