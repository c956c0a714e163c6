"""Three replicas on one PostgreSQL. A replica keeps its address when it is started again."""

import asyncio
import contextlib
import signal
from pathlib import Path

import grpc
import psutil

from blockhost.v1 import blockhost_pb2 as pb
from tests.chaos.plan import REPLICAS
from tests.support.host import Host

_BLOCKS = Path(__file__).parent / "blocks"
_FLAGS = (
    "--workers",
    2,
    "--host-lost-after",
    "3s",
    "--drain-seconds",
    0.5,
    "--log-level",
    "warning",
)


class Pool:
    def __init__(self, postgres, folder):
        self.postgres = postgres
        self.addresses = [f"unix:{folder}/{number}.sock" for number in range(REPLICAS)]
        self.hosts = {}
        self.logs = []
        """Those of the hosts that have ended."""
        self._url = postgres.new_database()

    async def start(self, number):
        flags = (*_FLAGS, "--listen", self.addresses[number], "--state", self._url)

        def start():  # `close` must find the host even if this task is cancelled.
            self.hosts[number] = Host(_BLOCKS, *flags)

        await asyncio.to_thread(start)

    async def end(self, number, how):
        self.hosts[number].process.send_signal(how)
        await asyncio.to_thread(self._close, number)

    def close(self):
        for number in list(self.hosts):
            self.hosts[number].process.send_signal(signal.SIGCONT)
            self._close(number)

    def _close(self, number):
        host = self.hosts.pop(number)
        host.close()
        self.logs.append(host.log())

    def replica_of(self, worker):
        """Returns the number of the worker's host, or None if the worker has gone."""
        with contextlib.suppress(psutil.NoSuchProcess):
            parents = {each.pid for each in psutil.Process(worker).parents()}
            return next((n for n, host in self.hosts.items() if host.pid in parents), None)
        return None

    async def has_ended(self, key, number):
        """Returns whether that replica says that the key no longer has a running run."""
        request = pb.GetRunRequest(idempotency_key=key)
        try:
            answer = await asyncio.to_thread(self.hosts[number].stub.GetRun, request, timeout=60)
        except grpc.RpcError as error:
            return error.code() == grpc.StatusCode.NOT_FOUND
        return answer.run.state != pb.RUN_STATE_RUNNING
