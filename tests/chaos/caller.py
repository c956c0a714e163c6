"""A caller's process. It reads orders from standard input, and reports all that it sees.

It uses plain stubs, because a client that resumes would hide what each single call was told. No
call has a deadline, so a host that never answers leaves its order unfinished.
"""

import asyncio
import contextlib
import hashlib
import itertools
import json
import sys

import grpc
import msgspec

from blockhost.v1 import blockhost_pb2 as pb
from blockhost.v1 import blockhost_pb2_grpc as rpc
from tests.chaos.plan import Broken, Ending, Finished, Following, Order, Sighting

_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 500),
]
_STATUS_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}
_CREDIT_BYTES = 64 * 1024


def report(message):
    sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
    sys.stdout.buffer.flush()


class Refused(Exception):
    """Has a status and a message."""


def ending_of(final):
    digest = hashlib.sha256(final.SerializeToString()).hexdigest()[:12]
    if isinstance(final, pb.DoneFrame):
        return Ending("DONE", True, digest)
    code = pb.ErrorCode.Name(final.code).removeprefix("ERROR_CODE_")
    return Ending(code, final.block_started, digest)


class Watcher:
    """Makes a sighting from the frames that one call gets for one key."""

    def __init__(self, order, key, replica, skipped=0):
        self.seen = Sighting(key, order.way, replica, skipped)
        self._is_gated = bool(order.jobs[key].gate)
        self._pieces = []

    @property
    def is_settled(self):
        """Whether the key has its ending. A run that never began has freed its key."""
        return bool(self.seen.ending and self.seen.ending.block_started)

    def take(self, frames):
        seen = self.seen
        for frame in frames:
            kind = frame.WhichOneof("kind")
            assert not seen.ending and (kind == "started") != bool(seen.run_id), (seen, kind)
            if kind == "started":
                seen.run_id, seen.attached = frame.started.run_id, frame.started.attached
            elif kind == "output":
                self._pieces.append(frame.output.value_json)
                if not frame.output.partial:
                    self._take_value(json.loads("".join(self._pieces)))
            else:
                seen.ending = ending_of(getattr(frame, kind))

    def _take_value(self, value):
        self._pieces.clear()
        text = value.rstrip("x")
        self.seen.outputs.append((text, len(value) - len(text)))
        if self._is_gated and self.seen.count == 1:
            report(Following(self.seen.key))

    def close(self):
        if self.seen.run_id:
            report(self.seen)


class Session:
    """One Session call, which all of this caller's runs on a replica share."""

    def __init__(self, stub):
        self.is_open = True
        self._commands, self._runs, self._ids = asyncio.Queue(), {}, itertools.count(1)
        self._reading = asyncio.create_task(self._read(stub.Session(self._requests())))

    async def _requests(self):
        while command := await self._commands.get():
            yield pb.SessionRequest(commands=[command])

    async def _read(self, call):
        reason = Refused("UNAVAILABLE", "the session has ended")
        try:
            async for response in call:
                self.is_open = not response.closing
                for event in response.events:
                    self._runs[event.id].put_nowait(event)
        except grpc.RpcError as error:
            reason = Refused(error.code().name, error.details())
        finally:
            self.is_open = False
            self._commands.put_nowait(None)
            for events in self._runs.values():
                events.put_nowait(reason)

    async def run(self, request, watcher):
        id, unpaid = next(self._ids), 0
        events = self._runs[id] = asyncio.Queue()
        self._commands.put_nowait(pb.SessionCommand(id=id, start=request))
        try:
            while not watcher.seen.ending:
                event = await events.get()
                if isinstance(event, Refused):
                    raise Refused(*event.args)
                if event.HasField("refusal"):
                    raise Refused(_STATUS_NAMES[event.refusal.status], event.refusal.message)
                watcher.take(event.frames)
                unpaid += sum(frame.ByteSize() for frame in event.frames)
                if unpaid >= _CREDIT_BYTES:
                    self._commands.put_nowait(pb.SessionCommand(id=id, credit=unpaid))
                    unpaid = 0
        finally:
            del self._runs[id]


class Caller:
    def __init__(self, addresses):
        channels = [grpc.aio.insecure_channel(address, _OPTIONS) for address in addresses]
        self._stubs = list(map(rpc.BlockServiceStub, channels))
        self._sessions = {}

    async def obey(self, order):
        if order.way == "batch":
            await self._batch(order)
        else:
            act = self._ask if order.way in ("cancel", "get") else self._follow
            await asyncio.gather(*(act(order, key) for key in order.jobs))
        report(Finished(order.id))

    async def _replicas(self, order):
        """Yields the replica for each try, with a growing pause in between."""
        for tries in itertools.count():
            yield (order.replica + tries) % len(self._stubs)
            await asyncio.sleep(min(0.05 * 2 ** min(tries, 5), 1.0))

    @contextlib.contextmanager
    def _call(self, order, *watchers):
        try:
            yield
        except grpc.RpcError as error:
            report(Broken(order.way, error.code().name, error.details() or ""))
        except Refused as error:
            report(Broken(order.way, *error.args))
        else:
            assert all(each.seen.ending for each in watchers), "status OK without a final frame"
        for watcher in watchers:
            watcher.close()

    async def _follow(self, order, key):
        skip = 0
        async for replica in self._replicas(order):
            stub, watcher = self._stubs[replica], Watcher(order, key, replica, skip)
            fields = {"idempotency_key": key, "skip_outputs": skip}
            input = msgspec.json.encode(order.jobs[key])
            request = pb.RunRequest(block="Journaled", input_json=input, **fields)
            with self._call(order, watcher):
                if order.way == "session":
                    await self._session(replica).run(request, watcher)
                else:
                    is_run = order.way == "run"
                    call = (
                        stub.Run(request)
                        if is_run
                        else stub.AttachRun(pb.AttachRunRequest(**fields))
                    )
                    async for response in call:
                        watcher.take(response.frames)
            if watcher.is_settled:
                return
            skip = watcher.seen.count

    def _session(self, replica):
        if not (replica in self._sessions and self._sessions[replica].is_open):
            self._sessions[replica] = Session(self._stubs[replica])
        return self._sessions[replica]

    async def _batch(self, order):
        request = pb.RunBatchRequest(
            run=pb.RunRequest(block="Journaled", idempotency_key=order.group),
            inputs_json=map(msgspec.json.encode, order.jobs.values()),
            concurrency=len(order.jobs) // 2,
        )
        async for replica in self._replicas(order):
            watchers = [Watcher(order, key, replica) for key in order.jobs]
            with self._call(order, *watchers):
                async for response in self._stubs[replica].RunBatch(request):
                    for item in response.items:
                        watchers[item.index].take(item.frames)
            if all(each.is_settled for each in watchers):
                return

    async def _ask(self, order, key):
        async for replica in self._replicas(order):
            stub = self._stubs[replica]
            with self._call(order):
                if order.way == "cancel":
                    run = (await stub.CancelRun(pb.CancelRunRequest(idempotency_key=key))).run
                else:
                    run = (await stub.GetRun(pb.GetRunRequest(idempotency_key=key))).run
                seen = Sighting(key, order.way, replica, run.output_count, run.run_id, True)
                if run.state != pb.RUN_STATE_RUNNING:
                    has_failed = run.state == pb.RUN_STATE_FAILED
                    seen.ending = ending_of(run.error) if has_failed else Ending("DONE", True, "")
                return report(seen)


async def main():
    caller, orders = Caller(sys.argv[1:]), asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(orders)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    async with asyncio.TaskGroup() as tasks:
        async for line in orders:
            tasks.create_task(caller.obey(msgspec.json.decode(line, type=Order)))
        sys.exit()


if __name__ == "__main__":
    asyncio.run(main())
