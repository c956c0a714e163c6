"""What a client sees of blocks over standard input and output."""

import base64
import json
import random

import jsonschema
import pytest

from tests.mcp.adapter import BLOCKS, CONFIG, SECRETS, Adapter, text_of
from tests.mcp.blocks.tools import PNG, PNG_URI
from tests.support.host import wait_for

FLAGS = """
    --only [A-Z]* --approve Approved --max-answer-size 1MB --credential Signs.credentials=bound-id
    --credential Picks.credentials=bound-id --credential Misbound.credentials=missing-id
"""


@pytest.fixture(scope="module")
def mcp(tmp_path_factory):
    config = tmp_path_factory.mktemp("mcp") / "blockhost.toml"
    config.write_text(CONFIG)
    # The address of a deployed host must not turn this command into a web server.
    env = {**SECRETS, "BLOCKHOST_LISTEN": "127.0.0.1:0"}
    with Adapter(BLOCKS, "--config", config, *FLAGS.split(), env=env) as adapter:
        yield adapter.greet()


@pytest.fixture(scope="module")
def tools(mcp):
    return mcp.tools()


def test_a_tool_has_its_blocks_name_description_and_inputs(tools):
    assert tools["Echo"]["description"] == "Yields each item."
    assert tools["Echo"]["inputSchema"]["properties"]["value"]["default"] is None
    assert "data URI" in tools["Measures"]["inputSchema"]["properties"]["file"]["description"]
    for tool in tools.values():
        jsonschema.Draft202012Validator.check_schema(tool["inputSchema"])
        jsonschema.Draft202012Validator.check_schema(tool["outputSchema"])


def test_values_stay_exact_and_each_pin_has_a_list(mcp):
    numbers = random.Random(1)
    values = [2**53 + 1, 1.0, None, {"a": None}, "é\n\u2028😀", [], -0.0]
    values += [numbers.getrandbits(bits) * (-1) ** bits for bits in range(60, 400, 7)]
    values += [numbers.random() * 10**power for power in range(-300, 300, 20)]
    result = mcp.call("Echo", value=values)
    expected = repr({"value": values, "file": []})
    assert repr(result["structuredContent"]) == repr(json.loads(text_of(result))) == expected


def test_the_text_keeps_every_digit_of_a_decimal(mcp):
    amounts = ["12345678901234567.89", "2.50", "1E-400"]
    result = mcp.call("Decimals", value=amounts)
    values = json.loads(text_of(result), parse_float=str)["value"]
    assert [each["amount"] for each in values] == amounts
    assert result["structuredContent"]["value"][1] == {"amount": 2.5}


@pytest.mark.parametrize(("name", "count"), [("Typed", 5), ("Unchecked", 2)])
def test_results_fit_the_output_schema(mcp, tools, name, count):
    pins = mcp.call(name)["structuredContent"]
    assert [len(values) for values in pins.values()] == [1] * count
    for draft in (jsonschema.Draft7Validator, jsonschema.Draft202012Validator):
        draft(tools[name]["outputSchema"], format_checker=draft.FORMAT_CHECKER).validate(pins)


def test_the_output_schema_describes_nested_values(mcp, tools):
    pins = mcp.call("Typed")["structuredContent"]
    pins["tree"][0]["children"][0]["name"] = 1
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(pins, tools["Typed"]["outputSchema"])


def test_a_redacted_value_that_no_longer_fits_is_only_in_the_text(mcp):
    result = mcp.call("Signs", value="leak")
    assert result["structuredContent"] == {"value": ["first"], "file": [], "state": []}
    assert '"state":["[REDACTED]"]' in text_of(result)
    assert 'lacks 1 of the values of "state"' in text_of(result)


def test_a_failed_run_is_a_tool_error_with_its_earlier_outputs(mcp):
    result = mcp.call("Fails")
    assert result["isError"] and "structuredContent" not in result
    assert "the kettle is empty" in text_of(result) and "so far" in text_of(result)


def test_an_invalid_input_is_a_tool_error_that_names_the_field(mcp):
    result = mcp.call("Echo", valeu=1)
    assert result["isError"]
    assert text_of(result).startswith("INVALID_INPUT") and "valeu" in text_of(result)


def test_a_run_is_stopped_at_the_size_limit(mcp):
    result = mcp.call("Endless")
    assert result["isError"] and "--max-answer-size" in text_of(result)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("Disabled", "it is disabled"),
        ("Unapproved", "it is a sensitive action; add --approve Unapproved"),
        ("Unbound", "it needs a credential; add --credential Unbound.credentials=ID"),
    ],
)
def test_a_block_that_is_left_out_has_a_note_and_cannot_be_called(mcp, tools, name, reason):
    assert name not in tools
    assert f"{name} is left out: {reason}\n" in mcp.log()
    assert reason in mcp.request("tools/call", {"name": name})["error"]["message"]


@pytest.mark.parametrize("name", ["hidden", "Nothing", ""])
def test_other_names_are_no_tools(mcp, tools, name):
    assert name not in tools
    error = mcp.request("tools/call", {"name": name})["error"]
    assert (error["code"], error["message"]) == (-32602, f'there is no tool "{name}"')


@pytest.mark.parametrize(("name", "is_portable"), [("Get-weather.v2", True), ("Größe", False)])
def test_a_tool_with_an_unusual_name_can_be_called(mcp, tools, name, is_portable):
    assert name in tools
    assert mcp.call(name, value=[1])["structuredContent"]["value"] == [1]
    assert (f"a client may refuse the name {name}" not in mcp.log()) == is_portable


def test_a_load_failure_has_a_note(mcp):
    assert mcp.log().count("RuntimeError: this file cannot be loaded") == 1


def test_an_approved_action_runs(mcp, tools):
    assert tools["Approved"]["annotations"]["destructiveHint"]
    assert mcp.call("Approved", value=[1])["structuredContent"]["value"] == [1]


def test_no_schema_has_a_place_for_a_credential(tools):
    assert list(tools["Signs"]["inputSchema"]["properties"]) == ["value"]
    assert tools["Picks"]["inputSchema"]["properties"]["document"]["required"] == ["name"]
    for word in ('"credentials"', "_credentials_id", "bound-id"):
        assert word not in json.dumps(tools)


def test_a_block_gets_the_bound_credential_or_none(mcp):
    assert mcp.call("Signs")["structuredContent"]["value"] == ["first"]
    assert mcp.call("Optionally")["structuredContent"]["value"] == [False]
    picked = mcp.call("Picks", document={"name": "a"})
    assert picked["structuredContent"]["value"] == [{"name": "a", "key": "first"}]
    assert "bound-id" not in json.dumps(picked)


@pytest.mark.parametrize("name", ["Signs", "Optionally", "Picks"])
def test_the_model_cannot_name_a_credential_or_learn_which_exist(mcp, name):
    def naming(id):
        if name == "Picks":
            return mcp.call(name, document={"name": "a", "_credentials_id": id})
        return mcp.call(name, credentials={"id": id})

    result = naming("other-id")
    assert result["isError"] and "the operator sets credentials" in text_of(result)
    assert result == naming("bound-id") == naming("missing-id")


def test_errors_and_logs_have_neither_a_secret_nor_an_id(mcp):
    result = mcp.call("Signs", value="fail")
    assert "[CREDENTIAL] was refused: [REDACTED]" in text_of(result)
    assert "using [CREDENTIAL] with [REDACTED]" in [e["data"] for e in mcp.notified("message")]
    everything = json.dumps([result, mcp.notifications])
    assert "bound-id" not in everything and "first-secret" not in everything


def test_only_the_operator_learns_why_a_credential_failed(mcp):
    assert text_of(mcp.call("Misbound")) == (
        "CREDENTIAL_NOT_FOUND: the credential that the operator gave this tool cannot be used."
    )
    assert 'needs credential "missing-id"' in mcp.log()


def test_prints_arrive_only_as_log_messages_from_the_chosen_level(mcp):
    def logs(level):
        mcp.request("logging/setLevel", {"level": level})
        assert mcp.call("Noisy")["structuredContent"]["value"] == ["done"]
        assert {each["logger"] for each in mcp.notified("message")} <= {"Noisy"}
        return {(each["level"], each["data"]) for each in mcp.notified("message")}

    printed, warning = ("info", '{"jsonrpc":"2.0","id":1,"result":{}}'), ("warning", "a warning")
    assert logs("critical") == set()
    assert logs("notice") == {warning}
    assert logs("debug") >= {("debug", "a detail"), printed, warning}
    assert ("debug", "a detail") not in logs("info")


def test_progress_rises_and_is_sent_only_on_request(mcp):
    call = {"name": "Echo", "arguments": {"value": list(range(150))}}
    mcp.request("tools/call", call)
    assert mcp.notified("progress") == []
    mcp.request("tools/call", {**call, "_meta": {"progressToken": "t"}})
    steps = [each["progress"] for each in mcp.notified("progress")]
    assert steps[:100] == list(range(1, 101)) and steps == sorted(set(steps))


def test_a_cancellation_stops_the_block(mcp, tmp_path):
    id = mcp.start("tools/call", {"name": "Waits", "arguments": {"value": f"{tmp_path}/ended"}})
    assert mcp.read()["params"]["data"] == "waiting"
    assert mcp.call("Echo", value=[1])["structuredContent"]["value"] == [1]
    mcp.send(method="notifications/cancelled", params={"requestId": id})
    wait_for((tmp_path / "ended").exists)
    assert mcp.request("ping", {})["result"] == {}


def test_images_come_back_as_images(mcp):
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()}
    assert mcp.call("Files", value=[["dot.png", None, 1]])["content"][-1] == image
    values = [{"deep": [PNG_URI]}, "data:image/png;base64,no base64!"]
    result = mcp.call("Echo", value=values)
    assert result["content"][1:] == [image]
    assert result["structuredContent"]["value"] == values
    assert '{"deep":["[attachment 1: image/png]"]}' in text_of(result)


@pytest.mark.parametrize(
    ("kind", "start"),
    [
        ("gif", b"GIF89a"),
        ("jpeg", b"\xff\xd8\xff\xe0"),
        ("png", PNG),
        ("webp", b"RIFF\n\0\0\0WEBP"),
    ],
    ids=["gif", "jpeg", "png", "webp"],
)
def test_an_image_has_the_type_of_its_bytes(mcp, kind, start):
    payload = base64.b64encode(start).decode()
    values = [f"data:{stated};base64,{payload}" for stated in ("image/jpg", "image/png", "a/b")]
    image = {"type": "image", "mimeType": f"image/{kind}", "data": payload}
    assert mcp.call("Echo", value=values)["content"][1:] == [image] * 3


def test_a_file_that_is_only_named_like_an_image_is_not_sent_as_one(mcp):
    resource = mcp.call("Files", value=[["chart.png", "Not found", 1]])["content"][-1]["resource"]
    assert (resource["mimeType"], resource["text"]) == ("application/octet-stream", "Not found")


def test_other_files_are_attached_within_the_limit_and_can_be_passed_on(mcp):
    files = [["a b.csv", "é,", 1], ["b.bin", "\0", 600_000], ["c.bin", "\0", 600_000]]
    result = mcp.call("Files", value=files)
    text, blob = [each["resource"] for each in result["content"] if each["type"] == "resource"]
    assert (text["mimeType"], text["text"]) == ("text/csv", "é,")
    assert base64.b64decode(blob["blob"]) == bytes(600_000)
    assert '"c.bin" (application/octet-stream, 600000 bytes). It is too large' in text_of(result)
    reference = result["structuredContent"]["file"][2]
    assert mcp.call("Measures", file=reference)["structuredContent"]["value"] == [600_000]


def test_a_reference_is_read_only_where_the_block_declares_a_file(mcp):
    references = mcp.call("Files", value=[["a.txt", "a", 1]])["structuredContent"]["file"]
    assert len(mcp.call("Echo", value=references)["content"]) == 1
