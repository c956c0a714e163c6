"""How `blockhost mcp` starts and ends, and what it does when its host changes."""

import json
import signal
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.mcp.adapter import BLOCKS, Adapter, text_of
from tests.support.host import BLOCKHOST, Host, wait_for
from tests.support.pages import ROOT, fenced, run_script
from tests.support.probes import is_dead

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
def test_the_private_host_ends_with_the_client(ending):
    # pytest's own folders are too deep for a unix socket.
    with tempfile.TemporaryDirectory() as folder, Adapter(BLOCKS, env={"TMPDIR": folder}) as mcp:
        mcp.greet().start("tools/call", {"name": "Waits", "arguments": {"value": f"{folder}/x"}})
        assert mcp.read()["params"]["data"] == "waiting"
        children = psutil.Process(mcp.process.pid).children(recursive=True)
        assert len(children) >= 3 and list(Path(folder).glob("blockhost-*/socket"))
        mcp.process.send_signal(ending) if ending else mcp.process.stdin.close()
        status = mcp.process.wait(120)
        wait_for(lambda: all(is_dead(child.pid) for child in children), 120)
        if ending != signal.SIGKILL:
            assert status == 0 and "Traceback" not in mcp.log()
            assert not list(Path(folder).glob("blockhost-*/socket"))


def test_it_ignores_a_hang_up_under_nohup_and_ends_with_its_private_host():
    with Adapter(BLOCKS, command=["nohup", *BLOCKHOST, "mcp"]) as mcp:
        mcp.greet()
        (host,) = psutil.Process(mcp.process.pid).children()
        for process in (mcp.process, host):
            process.send_signal(signal.SIGHUP)
        assert not mcp.call("Typed")["isError"]
        host.kill()
        assert mcp.process.wait(120) == 1
        assert "error: the private host was killed by SIGKILL" in mcp.log()


def test_it_follows_a_reload_and_outlives_its_host(tmp_path):
    source = (BLOCKS / "tools.py").read_text()
    (tmp_path / "tools.py").write_text(source)
    # This host would run a sensitive action for anyone, so only the adapter is in the way.
    with (
        Host(tmp_path, "--reload", "--no-require-approval", "--workers", 1) as host,
        Adapter("--connect", host.address) as mcp,
    ):
        assert "Echo" in mcp.greet().tools()
        sensitive = '"""Yields each item."""\n    options = {"is_sensitive_action": True}'
        (tmp_path / "new").write_text(source.replace('"""Yields each item."""', sensitive))
        (tmp_path / "new").replace(tmp_path / "tools.py")
        wait_for(lambda: "error" in mcp.request("tools/call", {"name": "Echo"}), 120)
        assert "Echo" not in mcp.tools()
        host.stop()
        result = mcp.call("Typed")
        assert result["isError"] and text_of(result).endswith("Nothing ran.")


def test_the_configuration_on_the_page(tmp_path):
    run_script(fenced("docs/mcp.md", "sh")[0].splitlines()[-1].removeprefix(".venv/bin/"), tmp_path)
    text = fenced("docs/mcp.md", "json")[0].replace("/path/to/.venv", sys.prefix)
    server = json.loads(text.replace("/path/to", str(tmp_path)))["mcpServers"]["blockhost"]
    with Adapter(*server["args"], command=[server["command"]], cwd="/") as mcp:
        (tool,) = mcp.greet().tools().values()
        result = mcp.call(tool["name"], **dict.fromkeys(tool["inputSchema"]["required"], "Ada"))
        assert not result["isError"] and "Ada" in text_of(result)


def test_the_credential_on_the_page(tmp_path):
    (tmp_path / "blockhost.toml").write_text(fenced("docs/mcp.md", "toml")[0])
    script = f"PATH={sys.prefix}/bin:$PATH\n" + fenced("docs/mcp.md", "sh")[1]
    script = script.replace("blockhost mcp", "exec blockhost mcp")
    with Adapter(script, command=["sh", "-ec"], cwd=tmp_path, env={"SIGNING_KEY": "k" * 20}) as mcp:
        assert list(mcp.greet().tools()) == ["HmacSignBlock"]
        assert not mcp.call("HmacSignBlock", message="hello")["isError"]


def test_the_page_has_every_flag_of_its_own():
    from blockhost.cli.browse import list_blocks
    from blockhost.cli.mcp import mcp
    from blockhost.cli.run.command import run

    shared = {each.opts[0] for each in (*run.params, *list_blocks.params)}
    own = {each.opts[0] for each in mcp.params} - shared
    page = (ROOT / "docs/mcp.md").read_text()
    assert own and [flag for flag in own if f"| `{flag}" not in page] == []
