"""The starter HmacSignBlock, which on the host named "victim" never finishes."""

import asyncio
import os

from . import hmac_sign
from .journal import note


class HmacSignBlock(hmac_sign.HmacSignBlock):
    async def run(self, input_data, **kwargs):
        note("signing", node_exec_id=kwargs["node_exec_id"])
        if os.environ["HOST_NAME"] == "victim":
            await asyncio.Event().wait()
        async for output in super().run(input_data, **kwargs):
            yield output
