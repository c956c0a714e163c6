"""The limits on what a call may ask for, and the slots that bound the runs in progress."""

from collections.abc import Sized

from msgspec.structs import astuple

from blockhost.model.channel import Channel
from blockhost.model.context import NO_CONTEXT
from blockhost.model.keyed import MAX_KEY_BYTES
from blockhost.model.run import Refusal, RefusalReason, RunSpec

MAX_BATCH_INPUTS = 100_000
MAX_CREDENTIALS = 64
DEFAULT_BATCH_CONCURRENCY = 128
# The context is copied into each log line of its run.
_MAX_CONTEXT_BYTES = 8 * 1024
# Each item of a batch reads its inline credentials again, because they are never cached.
_MAX_INLINE_BYTES = 64 * 1024


def invalid(message: str) -> Refusal:
    return Refusal(RefusalReason.INVALID_ARGUMENT, message)


TOO_MANY_CREDENTIALS = invalid(f"the request names more than {MAX_CREDENTIALS} credentials")
DRAINING = Refusal(RefusalReason.UNAVAILABLE, "the host is shutting down")
NEEDS_KEY = invalid("skip_outputs resumes a keyed run, so it needs an idempotency_key")
TOO_MANY_INPUTS = Refusal(
    RefusalReason.RESOURCE_EXHAUSTED,
    f"the batch has more than {MAX_BATCH_INPUTS:,} inputs; split it",
)


def refusal_of_secrets(channel: Channel, what: str) -> Refusal | None:
    """Refuses a request with secrets that others on the network could have read."""
    if channel.is_private:
        return None
    message = (
        f"the host does not take {what} over unencrypted TCP from another machine; "
        "serve with --tls-cert and --tls-key, or connect by loopback or a unix socket"
    )
    return Refusal(RefusalReason.PERMISSION_DENIED, message)


def _check_inline(spec: RunSpec) -> Refusal | None:
    inline = spec.inline_credentials
    if len(spec.credentials) + len(inline) > MAX_CREDENTIALS:
        return TOO_MANY_CREDENTIALS
    if sum(len(text.encode(errors="replace")) for text in inline.values()) > _MAX_INLINE_BYTES:
        return invalid(f"inline_credentials is larger than {_MAX_INLINE_BYTES} bytes")
    return refusal_of_secrets(spec.channel, "inline credentials")


def check_spec(spec: RunSpec) -> Refusal | None:
    if len(spec.credentials) > MAX_CREDENTIALS:
        return TOO_MANY_CREDENTIALS
    if spec.inline_credentials and (refusal := _check_inline(spec)):
        return refusal
    if spec.timeout < 0:
        return invalid("timeout is negative")
    if spec.heartbeat_interval < 0:
        return invalid("heartbeat_interval is negative")
    if spec.context is not NO_CONTEXT:
        size = sum(len(field.encode()) for field in astuple(spec.context) if isinstance(field, str))
        if size > _MAX_CONTEXT_BYTES:
            return invalid(f"context is larger than {_MAX_CONTEXT_BYTES} bytes")
    return None


def check_key(key: str, skip_outputs: int = 0, may_name_item: bool = False) -> Refusal | None:
    if not key:
        return invalid("idempotency_key is empty")
    # The key of a batch's item is longer than the batch's own.
    allowance = len(f"/{MAX_BATCH_INPUTS - 1}") if may_name_item else 0
    try:
        size = len(key.encode())
    except UnicodeEncodeError:
        return invalid("idempotency_key is not UTF-8 text")
    if size > MAX_KEY_BYTES + allowance:
        return invalid(f"idempotency_key is longer than {MAX_KEY_BYTES} bytes")
    return invalid("skip_outputs is negative") if skip_outputs < 0 else None


def check_batch(spec: RunSpec, inputs: Sized, concurrency: int) -> Refusal | None:
    if spec.input:
        return invalid("run.input_json must be empty in a batch; the inputs go in inputs_json")
    if spec.skip_outputs:
        return invalid("run.skip_outputs must be 0 in a batch; resume an item with AttachRun")
    if concurrency < 0:
        return invalid("concurrency is negative")
    return TOO_MANY_INPUTS if len(inputs) > MAX_BATCH_INPUTS else None


class Slots:
    """Counts the runs that callers have open against `--max-runs`."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.taken = 0
        self.refusal = Refusal(
            RefusalReason.UNAVAILABLE, f"all run slots are taken (--max-runs {total})"
        )

    @property
    def free_for_batches(self) -> int:
        return max(1, self.total - max(1, self.total // 8)) - self.taken

    def take_one(self) -> bool:
        if self.taken >= self.total:
            return False
        self.taken += 1
        return True

    def take_for_batch(self, wanted: int) -> int | None:
        """Returns how many slots the batch gets, or None if it has to be refused.

        Batches leave the last eighth of the slots to single runs, and each leaves a quarter of
        what is free to later batches.
        """
        free = self.free_for_batches
        if free <= 0:
            return None
        granted = min(wanted, max(1, free * 3 // 4))
        self.taken += granted
        return granted

    def give_back(self, count: int) -> None:
        self.taken -= count
