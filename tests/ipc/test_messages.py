"""The messages between processes, and the handshake that keeps two versions apart."""

import hashlib
import json
import shutil
from pathlib import Path

import msgspec
import pytest

import blockhost
from blockhost.ipc import control, messages, pulse
from blockhost.model.context import RunContext
from blockhost.model.outcome import ErrorCode, Failure
from tests.support.host import Host, wait_for
from tests.support.probes import BLOCKS, is_serving, refusal, zygote

KINDS = [
    kind
    for base in (messages.Message, messages.PickledMessage)
    for kind in base.__subclasses__()
    if kind is not messages.PickledMessage
]


def test_no_two_messages_share_a_kind():
    raw = [messages.INPUT, messages.OUTPUT, messages.PIECE, messages.DONE]
    numbers = [*(kind.kind for kind in KINDS), *raw]
    assert len(set(numbers)) == len(numbers)


def test_a_change_of_layout_comes_with_a_new_version():
    layout = [
        sorted((kind.kind, kind.__struct_fields__) for kind in KINDS),
        RunContext.__struct_fields__,
        pulse.Pulse._fields,
        control.WorkerFds._fields,
    ]
    digest = hashlib.sha256(json.dumps(layout).encode()).hexdigest()[:8]
    assert (messages.VERSION, digest) == (4, "f55704f8"), "raise VERSION, then update this line"


def test_the_handshake_keeps_its_bytes():
    assert (messages.Hello.kind, messages.encode(messages.Hello(7))) == (1, b"\x91\x07")
    assert (messages.Ready.kind, messages.encode(messages.Ready("no"))) == (2, b"\x91\xa2no")


def test_a_failure_arrives_with_its_types():
    failure = Failure(ErrorCode.INVALID_INPUT, "é", violations=[("/a", "missing")])
    sent = messages.Failed(failure, False, b"\x00")
    assert messages.decode(sent.kind, messages.encode(sent)) == sent


def test_half_a_surrogate_pair_is_escaped():
    sent = messages.Logged(20, "half \ud800", False, 1.0, "stdout", False)
    assert messages.decode(sent.kind, messages.encode(sent)).text == "half \\ud800"


def test_a_payload_of_another_shape_is_rejected():
    with pytest.raises(msgspec.ValidationError):
        messages.decode(messages.Acknowledge.kind, messages.encode(messages.Ready("text")))


def test_workers_of_another_version_do_not_serve_and_say_why(tmp_path):
    copy = shutil.copytree(Path(blockhost.__file__).parent, tmp_path / "blockhost")
    with Host(BLOCKS, cwd=tmp_path) as host:
        with (copy / "ipc/messages.py").open("a") as file:
            file.write("VERSION += 1\n")
        zygote(host).kill()
        wait_for(lambda: not is_serving(host.channel))
        wait_for(lambda: "restart the host" in refusal(host.start("Echo"))[1])
