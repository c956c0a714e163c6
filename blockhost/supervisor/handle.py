"""The front's end of one worker process."""

import asyncio
import contextlib
import marshal
import os
import pickle
import signal
import time
from typing import Any, Protocol

from blockhost.ipc import protocol
from blockhost.ipc.channel import RecordWriter
from blockhost.ipc.protocol import OUTPUT, TICKET, WorkerFds
from blockhost.model.redaction import publishable
from blockhost.process import descriptors, exits
from blockhost.supervisor.forker import Forker
from blockhost.supervisor.job import Job, LogLine, Target
from blockhost.supervisor.pacing import PacedReader
from blockhost.supervisor.worker_log import WorkerLog

# Fewer than fit in a ticket pipe on any system, so that writing a ticket cannot fail.
MAX_JOBS = 2000


class Listener(Protocol):
    def on_loaded(self, worker: "Worker", target: Target, problem: str) -> None: ...
    def on_retire(self, worker: "Worker", job_id: int, reason: str) -> None: ...
    def on_room(self, worker: "Worker") -> None: ...
    def on_text(self, worker: "Worker", line: LogLine) -> None: ...
    def on_span(self, worker: "Worker", span: dict[str, Any]) -> None: ...


class Worker:
    def __init__(self, forker: Forker, setup: bytes, listener: Listener) -> None:
        self.pid = 0
        self.jobs: dict[int, Job] = {}
        self.loaded: set[Target] = set()
        self.log = WorkerLog(self.jobs, lambda line: listener.on_text(self, line))
        self.born = self.last_used = time.monotonic()
        self.sent = 0

        self.ready = False
        self.proven = False
        """It has finished a job or lived a while, so its death is no failure to start."""
        self.has_had_jobs = False
        self.start_problem = ""
        self.loading: Target | None = None
        self.loading_since = 0.0
        self.loading_in_thread = False
        self.alone = False
        """It holds one job that must have no neighbours."""
        self.reserved = False
        """It is being emptied for a job that must have no neighbours."""
        self.unwell = False
        """Stalled, or slow to stop a job."""
        self.retiring = False
        self.killed = False
        self.dismissed = False
        """It was killed in good order, as by a reload, perhaps before it was ready."""
        self.untidy = False
        """It should retire, but goes on serving while no other could take its place."""
        self.open = False
        """It takes shared jobs. Derived by `update`, because each placement reads it."""

        self._forker = forker
        self._listener = listener
        self._loop = asyncio.get_running_loop()
        self._unissued = (bytearray(), bytearray())
        self._connect()
        self._send(protocol.SETUP, 0, setup)

    def _connect(self) -> None:
        with contextlib.ExitStack() as on_failure:

            def pipe() -> tuple[int, int]:
                ends = os.pipe()
                for end in ends:
                    on_failure.callback(os.close, end)
                return ends

            output, commands, events, *self._tickets = (pipe() for _ in range(5))
            pulse = descriptors.shared_file(protocol.PULSE_BYTES)
            on_failure.callback(os.close, pulse)
            self.pulse = protocol.open_pulse(pulse)
            on_failure.pop_all()
        self._output, self._events = output[0], events[0]
        single, batched = (ends[0] for ends in self._tickets)
        for fd in (self._output, single, batched):
            os.set_blocking(fd, False)
        for fd in (commands[1], self._events):
            descriptors.widen_pipe(fd)
        theirs = WorkerFds(output[1], commands[0], events[1], single, batched, pulse)
        self.token = self._forker.fork(protocol.FORK_WORKER, theirs)
        for fd in (theirs.output, theirs.commands, theirs.events, theirs.pulse):
            os.close(fd)
        self._writer = RecordWriter(commands[1], self._issue_tickets)
        self._reader = PacedReader(self._events, self._handle, self._on_pipe_end)
        self._loop.add_reader(self._output, self._read_output)

    def update(self) -> None:
        importing = self.loading is not None and not self.loading_in_thread
        taken = self.alone or self.reserved
        self.open = self.ready and not (importing or taken or self.unwell or self.retiring)

    def load(self, target: Target, in_thread: bool) -> None:
        self.loading, self.loading_in_thread = target, in_thread
        self.loading_since = self.last_used = time.monotonic()
        self.update()
        request = (target.number, target.module, target.name, in_thread)
        self._send(protocol.LOAD, 0, marshal.dumps(request))

    def start(self, job: Job, hold: bool) -> None:
        job.worker = self
        self.has_had_jobs = True
        self.jobs[job.id] = job
        if job.secrets:
            self.log.vault_secrets.add(job.secrets)
        self._unissued[job.batched].extend(TICKET.pack(job.id))
        self.sent += 1
        kind = protocol.RUN_BATCHED if job.batched else protocol.RUN
        self._writer.send(kind, job.id, job.message, hold=hold)

    def flush(self) -> None:
        self._writer.flush()

    def cancel(self, job: Job) -> None:
        self._send(protocol.CANCEL, job.id, b"")

    def credit(self, job: Job, taken: int) -> None:
        self._send(protocol.CREDIT, job.id, marshal.dumps(taken))

    def recall(self) -> list[Job]:
        """Takes back the jobs that have not begun."""
        jobs = []
        self._issue_tickets()
        for tickets, _ in self._tickets:
            with contextlib.suppress(BlockingIOError):
                for (job_id,) in TICKET.iter_unpack(os.read(tickets, MAX_JOBS * TICKET.size)):
                    jobs.append(self.release(job_id))
        return jobs

    def _issue_tickets(self) -> None:
        """A job's ticket has to be in its pipe before the worker can read the job."""
        for (_, pipe), tickets in zip(self._tickets, self._unissued, strict=True):
            if tickets:
                os.write(pipe, tickets)
                tickets.clear()

    def release(self, job_id: int) -> Job:
        job = self.jobs.pop(job_id)
        job.worker = None
        if not self.jobs:
            self.last_used = time.monotonic()
            if self.alone:
                self.alone = False
                self.update()
        return job

    def withdraw(self) -> None:
        """It takes no more jobs."""
        self.retiring = True
        self.update()

    def kill(self) -> None:
        self.killed = True
        self.withdraw()
        self._forker.kill(self.token)

    def kill_directly(self) -> None:
        """For when there is no zygote to ask."""
        self.withdraw()
        if self.pid:
            with contextlib.suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)

    def describe_exit(self, status: int, job_id: int = 0) -> str:
        if self.start_problem:
            return f"could not start: {self.start_problem}"
        tail = self.log.tail(job_id)
        return exits.describe_exit(status) + (f". Its last output:\n{tail}" if tail else "")

    def drain(self) -> None:
        """Reads what a dead worker left in its pipes. Bounded: an orphan may still be writing."""
        self.withdraw()
        self._reader.catch_up()
        for _ in range(4):
            self._read_output()
        self.log.feed(b"")

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
        # The mapping holds a descriptor, which should not wait for the garbage collector.
        page: Any = self.pulse.obj
        self.pulse.release()
        page.close()
        self._loop.remove_reader(self._output)
        for fd in (self._events, self._output):
            os.close(fd)
        for ends in self._tickets:
            for fd in ends:
                os.close(fd)

    def _send(self, kind: int, job_id: int, payload: bytes) -> None:
        self.sent += 1
        self._writer.send(kind, job_id, payload)

    def _read_output(self) -> None:
        with contextlib.suppress(BlockingIOError):
            if data := os.read(self._output, 65536):
                # The record that names a secret input may still be in the other pipe.
                self._reader.catch_up()
                self.log.feed(data)
            else:
                self._loop.remove_reader(self._output)

    def _on_pipe_end(self) -> None:
        """That usually means death, but a block may also have closed the pipe or written into
        it. Either way the zygote's report settles the jobs."""
        self._forker.kill(self.token)
        self.withdraw()

    def _handle(self, kind: int, job_id: int, payloads: list[bytes]) -> None:
        if kind == OUTPUT or kind == protocol.PIECE:
            job = self.jobs[job_id]
            if not job.ended:
                job.on_output(payloads, kind == OUTPUT)
        elif kind == protocol.DONE:
            self._finish(job_id).end(None, True, payloads[0])
            self._listener.on_room(self)
        elif kind == protocol.FAILED:
            failure, block_started, usage = pickle.loads(payloads[0])
            # The engine knew only this run's secrets, and a block may have kept another's.
            failure = publishable(failure, self.log.vault_secrets.redactor)
            self._finish(job_id).end(failure, block_started, usage)
            self._listener.on_room(self)
        else:
            for payload in payloads:
                self._handle_rare(kind, job_id, marshal.loads(payload))

    def _finish(self, job_id: int) -> Job:
        self.proven = True
        return self.release(job_id)

    def _handle_rare(self, kind: int, job_id: int, data: Any) -> None:
        if kind == protocol.LOG:
            self.log.record(job_id, *data)
        elif kind == protocol.SECRETS:
            self.jobs[job_id].secret_inputs = data
            self.log.secret_inputs.add(data)
        elif kind == protocol.SPAN:
            self._listener.on_span(self, data)
        elif kind == protocol.READY:
            self.start_problem, self.ready = data, not data
            self.update()
            if data:
                self.kill()
            self._listener.on_room(self)
        elif kind == protocol.LOADED:
            target, self.loading = self.loading, None
            assert target and target.number == data[0]
            self.update()
            self._listener.on_loaded(self, target, data[1])
        elif kind == protocol.RETIRE:
            self._listener.on_retire(self, job_id, data)
        else:
            raise ValueError(f"a worker sent a record of unknown kind {kind}")
