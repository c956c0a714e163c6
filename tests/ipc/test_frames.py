"""The hand-written encoder against protobuf's own decoder."""

from hypothesis import given, settings
from hypothesis import strategies as st

from blockhost.ipc import frame_reading, frames
from blockhost.model.ids import new_id_stem
from blockhost.model.outcome import ErrorCode, Failure, Usage
from blockhost.v1 import blockhost_pb2 as pb

seeded = settings(derandomize=True, deadline=None, database=None)
counts = st.integers(-(2**63) + 1, 2**63 - 1)


def decode(frame):
    (decoded,) = pb.RunResponse.FromString(b"\x0a" + frame).frames
    return decoded


def test_error_codes_are_those_of_the_proto():
    ours = {f"ERROR_CODE_{code.name}": code.value for code in ErrorCode}
    assert {"ERROR_CODE_UNSPECIFIED": 0, **ours} == dict(pb.ErrorCode.items())


@seeded
@given(st.text(), st.text(), st.integers(0, 20_000), st.booleans(), st.booleans())
def test_output(name, text, padding, partial, redacted):
    text += " " * padding
    value = text.encode()
    frame = frames.output_head(name, len(value), partial, redacted) + value
    expected = pb.OutputFrame(name=name, value_json=text, partial=partial, redacted=redacted)
    assert decode(frame) == pb.Frame(output=expected)
    found_name, flags, start = frame_reading.output(frame)
    assert (found_name.decode(), frame[start:]) == (name, value)
    assert frame_reading.is_partial(frame) == partial
    assert flags == frames.PARTIAL * partial + frames.REDACTED * redacted


@seeded
@given(st.text(max_size=8), st.integers(0, 300), st.booleans())
def test_a_started_frame_is_read_back(block, padding, attached):
    run, block = new_id_stem() + "0", block + "b" * padding
    frame = (frames.attached if attached else frames.started)(run, block)
    assert decode(frame).started == pb.StartedFrame(run_id=run, block_id=block, attached=attached)
    assert frame_reading.started(frame) == (run, attached)
    assert frame_reading.output(frame) is None


@seeded
@given(st.floats(0, 0.004) | st.floats(0, 200), st.integers(0, 200), st.sampled_from([0, 0, 1]))
def test_only_a_plain_done_frame_is_read_without_protobuf(seconds, outputs, credits):
    frame = frames.done(frames.usage(Usage(seconds, outputs, credits)))
    is_plain = int(seconds * 1e9) < 2**21 and outputs < 128 and not credits
    expected = (decode(frame).done.usage.wall_time.nanos / 1e9, outputs) if is_plain else None
    assert frame_reading.plain_done(frame) == expected


@seeded
@given(
    st.floats(0, 1e6) | st.floats(0, 0.003),
    st.integers(0, 300),
    counts,
    st.tuples(counts, counts, counts, counts),
    st.none() | st.floats(allow_nan=False),
    st.text(),
)
def test_usage(seconds, outputs, credits, tokens, cost, unit):
    usage = decode(
        frames.done(frames.usage(Usage(seconds, outputs, credits, tokens, cost, unit)))
    ).done.usage
    assert abs(usage.wall_time.ToNanoseconds() / 1e9 - seconds) < 1e-6
    short = frames.short_wall_time(frames.usage(Usage(seconds, min(outputs, 127))))
    assert abs(short - min(seconds, 0.002097)) < 1e-6
    usage.ClearField("wall_time")
    assert usage == pb.Usage(
        output_count=outputs,
        credits=credits,
        input_token_count=tokens[0],
        output_token_count=tokens[1],
        cache_read_token_count=tokens[2],
        cache_creation_token_count=tokens[3],
        provider_cost=cost,
        provider_cost_type=unit,
    )


@seeded
@given(
    st.sampled_from(ErrorCode), st.text(), st.lists(st.tuples(st.text(), st.text())), st.booleans()
)
def test_error(code, text, violations, flag):
    frame = frames.error(Failure(code, text, "Kind", violations, flag), not flag, b"")
    assert decode(frame).error == pb.ErrorFrame(
        code=int(code),
        message=text,
        exception_type="Kind",
        violations=[pb.Violation(path=path, message=message) for path, message in violations],
        retryable=flag,
        block_started=not flag,
        usage=pb.Usage(),
    )


def test_a_wait_of_zero_differs_from_none():
    for seconds in (0, 7.25):
        failure = Failure(ErrorCode.BLOCK_FAILED, "busy", retryable=True, retry_after=seconds)
        error = decode(frames.error(failure, True, b"")).error
        assert error.HasField("retry_after")
        assert error.retry_after.ToMilliseconds() == seconds * 1000


def test_pieces_end_on_characters_at_every_alignment():
    for shift in range(4):
        text = "x" * shift + "😀" * 2**20
        pieces = list(frames.pieces(text.encode()))
        assert [partial for _, partial in pieces] == [True, False]
        assert "".join(bytes(piece).decode() for piece, _ in pieces) == text


@seeded
@given(st.text(max_size=3), st.sampled_from([0.0, 0.5, 2.0]), st.booleans())
def test_frames_have_the_size_that_a_session_gets_credit_for(text, time, flag):
    for frame in (
        frames.log(2, text, time),
        frames.output_head(text, 1, flag, flag) + b"1",
        (frames.attached if flag else frames.started)("run", "block"),
        frames.HEARTBEAT,
    ):
        assert decode(frame).ByteSize() == len(frame) - 1
