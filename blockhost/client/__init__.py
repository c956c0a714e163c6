"""Call a host from Python, with `Client` or `AsyncClient`. Importing this loads no pydantic."""

from blockhost.client._async import AsyncBatch, AsyncClient, AsyncStream
from blockhost.client._connection import TLS
from blockhost.client._errors import (
    CallError,
    ClientError,
    ErrorCode,
    IncompleteError,
    RunError,
    StartError,
)
from blockhost.client._files import AsyncDownload, Download
from blockhost.client._host import Host, start_host
from blockhost.client._output import Output
from blockhost.client._requests import RunOptions
from blockhost.client._results import BatchResult, Catalog, Heartbeat, Log, Result
from blockhost.client._sync import Batch, Client, Stream

__all__ = [
    "TLS",
    "AsyncBatch",
    "AsyncClient",
    "AsyncDownload",
    "AsyncStream",
    "Batch",
    "BatchResult",
    "CallError",
    "Catalog",
    "Client",
    "ClientError",
    "Download",
    "ErrorCode",
    "Heartbeat",
    "Host",
    "IncompleteError",
    "Log",
    "Output",
    "Result",
    "RunError",
    "RunOptions",
    "StartError",
    "Stream",
    "start_host",
]
