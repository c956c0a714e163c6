import asyncio
import os
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from blockhost.ipc.records import HEADER, RecordReader, RecordWriter

records = st.lists(
    st.tuples(st.integers(0, 1), st.sampled_from([0, 2**64 - 1]), st.binary(max_size=40))
)


@settings(derandomize=True, deadline=None, database=None)
@given(records, st.integers(1, 60))
def test_records_survive_being_cut_anywhere(sent, step):
    data = b"".join(
        HEADER.pack(ticket, kind, len(payload)) + payload for kind, ticket, payload in sent
    )
    received = []
    source, sink = os.pipe()
    reader = RecordReader(source)
    for start in range(0, len(data), step):
        os.write(sink, data[start : start + step])
        try:
            while True:
                received += [(k, j, p) for k, j, group in reader.read() for p in group]
        except BlockingIOError:
            pass
    os.close(source)
    os.close(sink)
    assert received == sent


async def test_more_than_a_pipe_holds_arrives_in_order():
    dice = random.Random(1)
    sent = [(1, n, dice.randbytes(dice.choice([0, 5, 5, 5, 100_000]))) for n in range(700)]
    received, loop = asyncio.Queue(), asyncio.get_running_loop()
    source, sink = os.pipe()
    reader = RecordReader(source)
    loop.add_reader(source, lambda: [received.put_nowait((k, j, *g)) for k, j, g in reader.read()])
    writer = RecordWriter(sink, lambda: None)
    for record in sent:
        writer.send(*record, hold=record[1] % 2 == 0)
    assert [await received.get() for _ in sent] == sent
    loop.remove_reader(source)
    writer.close()
    os.close(sink)
    os.close(source)
