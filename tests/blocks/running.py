"""Runs a starter block in the test's own process, with its input and outputs checked."""


async def outputs(block, credentials=None, **inputs):
    keywords = {}
    if credentials:
        keywords["credentials"] = credentials
        inputs["credentials"] = credentials.model_dump(include={"id", "provider", "type"})
    return [pair async for pair in block.execute(inputs, **keywords)]


def on(pin, pairs):
    return [value for name, value in pairs if name == pin]
