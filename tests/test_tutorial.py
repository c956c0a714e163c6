"""Follows docs/tutorial.md from its first command to its last."""

import os
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.clients.drivers import BUILT
from tests.support.host import Host, wait_for
from tests.support.pages import DOCUMENTED_ADDRESS, ROOT, fenced, run_script, split_transcript

pytestmark = BUILT

PAGE = "docs/tutorial.md"


def status_of(url):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=120)
    try:
        connection.request("GET", urlsplit(url).path or "/")
        return connection.getresponse().status
    finally:
        connection.close()


def test_from_a_new_block_to_a_typed_call_in_go(tmp_path):
    set_up, start, test, generate = fenced(PAGE, "sh")
    calls, go_run = fenced(PAGE, "console")
    clone, project = tmp_path / "blockhost", tmp_path / "greeter"
    clone.mkdir()
    for name in ("Makefile", "pyproject.toml", "requirements.lock", "clients", ".venv"):
        (clone / name).symlink_to(ROOT / name)
    # Other tests are using this environment, so make only pretends to install into it.
    env = os.environ | {"MAKEFLAGS": "-ns"}

    def terminal(script, status=0):
        quiet_set_up = f"{{\n{set_up}}} > /dev/null\n"
        return run_script(quiet_set_up + script, clone, env=env, status=status)

    *new, dev = start.splitlines()
    terminal("\n".join(new))
    _, verb, *paths = dev.split()
    with Host(*paths, "--http-listen", "127.0.0.1:0", verb=verb, cwd=project) as host:

        def follow(transcript):
            script, shown = split_transcript(transcript.replace(DOCUMENTED_ADDRESS, host.address))
            assert terminal(script).stdout == shown

        assert status_of(host.ready["ui"]) == 200
        assert host.run("GreetBlock", {"name": "Ada"}).values == ["Hello, Ada!"]

        block, source = project / "my_blocks/greet.py", fenced(PAGE, "python")[0]
        block.write_text(source)
        wait_for(lambda: host.run("GreetBlock", {"names": ["Ada"]}).code == "DONE", 120)
        assert "1 passed" in terminal(test).stdout
        follow(calls)

        terminal(generate)
        program = fenced(PAGE, "go")[0].replace(DOCUMENTED_ADDRESS, host.address)
        (project / "main.go").write_text(program)
        follow(go_run)

        block.write_text(source.replace("names", "people"))
        wait_for(lambda: host.run("GreetBlock", {"people": ["Ada"]}).code == "DONE", 120)
        assert "SCHEMA_MISMATCH" in terminal("go run .", status=1).stderr
