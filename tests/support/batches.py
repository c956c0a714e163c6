"""Starts a batch on a test host, and sorts its frames by item."""

import json
from collections import defaultdict

from blockhost.v1 import blockhost_pb2 as pb
from tests.support.host import Result, request


def start(host, block, inputs, concurrency=0, **fields):
    texts = [data if isinstance(data, str) else json.dumps(data, default=str) for data in inputs]
    batch = pb.RunBatchRequest(
        run=request(block, **fields), inputs_json=texts, concurrency=concurrency
    )
    return host.stub.RunBatch(batch, timeout=120)


def results(call):
    frames = defaultdict(list)
    for response in call:
        for item in response.items:
            frames[item.index] += item.frames
    return [Result.of(frames[index]) for index in range(len(frames))]
