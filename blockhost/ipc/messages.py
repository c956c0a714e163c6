"""Every message between the front and a child of the zygote.

A message travels as one record, whose header holds its kind and the ticket of the run that it
concerns, or 0. A conversation opens with `Hello`, because a worker may be another installation
than the front, as after an upgrade on disk. Raise `VERSION` with any change to this package that
the other side would misread. The kinds and layouts of `Hello` and `Ready` must never change.
"""

import enum
import pickle
from collections.abc import Callable
from typing import Any, ClassVar, Final

import msgspec

from blockhost.model.catalog import Catalog, Source
from blockhost.model.context import RunContext
from blockhost.model.outcome import Failure
from blockhost.model.policy import Policy
from blockhost.model.state import Action

VERSION: Final = 4

# A run is paused while the caller has not yet taken this many bytes of its output.
WINDOW_BYTES: Final = 256 * 1024
# A worker reports a run that holds its event loop for longer than this. It is a little more than
# the time for which the engine lets a block yield values without a break.
SHORTEST_HOLD_SECONDS: Final = 0.003
# Of a longer log line, only this many characters are looked at.
MAX_LINE: Final = 64 * 1024
# The exit status of a worker that had no memory left to send a message with.
EXIT_OUT_OF_MEMORY: Final = 213

# The payload of these kinds is plain bytes, so that the receiver can pass it on without a copy.
INPUT: Final = 20
"""From the front: the input of the `StartRun` that follows, if it is not in that message."""
OUTPUT: Final = 21
"""From a worker: an encoded `Frame` that completes a value."""
PIECE: Final = 22
"""From a worker: an encoded `Frame` with a part of a value, of which more follows."""
DONE: Final = 23
"""From a worker: the run succeeded. The payload is an encoded `Usage`."""


class Message(msgspec.Struct, array_like=True):
    """Encoded with MessagePack, and checked against its types when it is decoded."""

    kind: ClassVar[int]


class PickledMessage(Message):
    """Holds what MessagePack cannot: integers of any size, or file names that are not UTF-8."""


# From the front to any child.


class Hello(Message):
    kind: ClassVar[int] = 1
    version: int


# From the front to a worker.


class Setup(PickledMessage):
    """The code and the settings that the worker serves for its whole life."""

    kind: ClassVar[int] = 3
    roots: list[str]
    sources: dict[str, Source]
    policy: Policy
    memory: int | None
    log_level: int
    tracing: bool
    idle_seconds: float
    import_timeout: float
    kill_grace: float


class ImportBlock(PickledMessage):
    """Answered with `Imported`, once the block's eager resources have been made."""

    kind: ClassVar[int] = 4
    number: int
    """What the tickets of this block's runs will end in."""
    module: str
    name: str


class StartRun(Message, gc=False):
    """Answered with `DONE` or `Failed`, unless the front takes the run's ticket back."""

    kind: ClassVar[int] = 5
    input: str
    id_stem: str
    """The ids that `context` lacks are made from this."""
    batch_index: int | None = None
    place: int = 0
    """Its place on the board, which is known only once a worker has been chosen."""
    caller: str = ""
    """The name of its caller, if that has one."""
    context: RunContext | None = None
    idempotency_key: str = ""
    approved: bool = False
    validate_only: bool = False
    log_level: int = 0
    """The least level that the caller wants to see, or 0 for none."""
    traceparent: str = ""
    credentials_json: str = ""
    """An object that maps keywords to the fields of credentials, or empty."""


class CancelRun(Message):
    kind: ClassVar[int] = 6


class Acknowledge(Message):
    """The caller has taken this many bytes of the run's output, so the run may send more."""

    kind: ClassVar[int] = 7
    size: int


class Reply(Message):
    """Answers the `StateRequest` or `FileRequest` with this number, even if its run has ended."""

    kind: ClassVar[int] = 31
    number: int
    value: bytes | None
    """The JSON text that a `get` found, or the encoded answer about a file."""
    failure: Failure | None


class CloseResources(Message):
    """The worker is about to be ended. It reports each clean-up with `ResourceChanged`."""

    kind: ClassVar[int] = 50


# From a worker to the front.


class StateRequest(Message):
    """Reads or changes block state. The run that the ticket names decides whose state that is."""

    kind: ClassVar[int] = 30
    number: int
    action: Action
    key: str
    value: bytes
    """The redacted JSON text for a `set`, and otherwise empty."""


class FileRequest(Message):
    """Asks for something that the files of the ticket's run need."""

    kind: ClassVar[int] = 32
    number: int
    question: bytes
    """A `Question` of `model/files.py`, encoded so that only a host with files loads that."""


class Ready(Message):
    kind: ClassVar[int] = 2
    problem: str
    """Why the child cannot serve, or empty if it can."""


class Imported(Message):
    kind: ClassVar[int] = 8
    problem: str
    """Why the import failed, or empty if it succeeded."""


class Failed(Message):
    kind: ClassVar[int] = 9
    failure: Failure
    block_started: bool
    usage: bytes
    """An encoded `Usage`."""


class Logged(Message):
    """A line that was printed or logged. The front redacts it."""

    kind: ClassVar[int] = 10
    level: int
    text: str
    cut: bool
    """The line has lost its end."""
    time: float
    source: str
    """`stdout`, `stderr` or the name of a logger."""
    shared: bool
    """It came from a thread that may be working for other runs too."""


class SecretInputs(Message):
    """The run's secret inputs, which the front hides in text that belongs to no run."""

    kind: ClassVar[int] = 11
    values: tuple[str, ...]


class SpanEnded(PickledMessage):
    """A span that a block made, as plain data. The front redacts and exports it."""

    kind: ClassVar[int] = 12
    span: dict[str, Any]


class Held(Message):
    """The run has held the event loop for this long at once. This may follow the run's end."""

    kind: ClassVar[int] = 17
    seconds: float


class Damage(enum.Enum):
    """What a run has done that only a new worker can undo."""

    OUT_OF_MEMORY = 1
    WORK_LEFT_RUNNING = 2
    TASKS_CANCELLED = 3
    SETTING_CHANGED = 4
    DESCRIPTORS_LEAKED = 5
    THREADS_LEAKED = 6
    THREADS_STUCK = 7


class Damaged(Message):
    """The worker should be replaced once its runs have ended."""

    kind: ClassVar[int] = 13
    damage: Damage


class Lingering(Message):
    """A cancelled run has left a call going on in a thread, or that is no longer waited for.

    The first of these comes before the run's `Failed`, and the second at any later time.
    """

    kind: ClassVar[int] = 18
    goes_on: bool


class ResourceStage(enum.Enum):
    BEGUN = 1
    MADE = 2
    ENDED = 3


class ResourceChanged(Message):
    """A resource has reached a stage. At `BEGUN`, the ticket is that of the run that asked."""

    kind: ClassVar[int] = 51
    number: int
    name: str
    stage: ResourceStage
    secrets: tuple[str, ...]
    """At `BEGUN`, the secrets in its arguments, which the front hides until it has ended."""


# Between the front and a child that discovers blocks.


class Discover(PickledMessage):
    """Answered with `Discovered` or `DiscoveryFailed`."""

    kind: ClassVar[int] = 14
    paths: list[str]
    import_timeout: float
    previous: Catalog | None
    skipped: list[str]
    """The paths inside `paths` that belong to other environments."""


class Discovered(PickledMessage):
    kind: ClassVar[int] = 15
    catalog: Catalog


class DiscoveryFailed(PickledMessage):
    kind: ClassVar[int] = 16
    message: str
    hint: str
    is_config_error: bool


_encode = msgspec.msgpack.Encoder().encode
# Named, so that an older Python can read what a newer one wrote.
_PICKLE_PROTOCOL = 5
_PICKLED = frozenset(PickledMessage.__subclasses__())
_DECODERS: dict[int, Callable[[bytes], Any]] = {
    **{
        kind.kind: msgspec.msgpack.Decoder(kind).decode
        for kind in Message.__subclasses__()
        if kind is not PickledMessage
    },
    **{kind.kind: pickle.loads for kind in _PICKLED},
}
decode_start: Final[Callable[[bytes], StartRun]] = _DECODERS[StartRun.kind]


def encode(message: Message) -> bytes:
    if type(message) in _PICKLED:
        return pickle.dumps(message, _PICKLE_PROTOCOL)
    try:
        return _encode(message)
    except UnicodeEncodeError:  # A block may log or raise text with half of a surrogate pair.
        return _encode([_escaped(value) for value in msgspec.structs.astuple(message)])


def decode(kind: int, payload: bytes) -> Any:
    """Returns the message of this kind. Raises an exception if the payload is not one."""
    return _DECODERS[kind](payload)


def version_problem(hello: Hello) -> str:
    """Returns why this process cannot serve the front that sent `hello`, or "" if it can."""
    if hello.version == VERSION:
        return ""
    return (
        f"the host speaks version {hello.version} of blockhost's internal protocol, and the "
        f"code on disk speaks version {VERSION}; restart the host"
    )


def _escaped(value: object) -> object:
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
