"""Puts encoded frames into the proto's responses, as parts that are joined once at the end."""

from blockhost.ipc.frames import varint

RESPONSE_BYTES = 4 * 1024 * 1024 - 64
# A frame waits this long for others to share its response.
WAIT_SECONDS = 0.001
# From this much on, waiting gains nothing and would keep the block paused.
PLENTY_BYTES = 64 * 1024
# A `BatchItem` or a `SessionEvent` has at most this many bytes besides its frames.
GROUP_BYTES = 24
# The tags of a message's first and second fields, where those are messages themselves.
_FIRST, _SECOND = b"\x0a", b"\x12"


def add_frames(parts: list[bytes], frames: list[bytes], size: int, number: int | None) -> None:
    """Adds frames of one run, whose `size` counts each as its length plus one.

    With no `number` they become fields of a `RunResponse`. Otherwise they become a `BatchItem`
    with that index or a `SessionEvent` with that id, which are laid out alike.
    """
    if number is None:
        tag = head = _FIRST
    else:
        tag, name = _SECOND, varint(number)
        head = b"\x0a%b\x08%b\x12" % (varint(1 + len(name) + size), name)
    if size <= PLENTY_BYTES * len(frames):
        parts += (head, tag.join(frames))
    else:  # Joining large frames here would copy them twice.
        for frame in frames:
            parts += (head, frame)
            head = tag
