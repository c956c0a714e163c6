"""The security page's example, word for word."""

import pytest

from tests.support.host import Host
from tests.support.pages import DOCUMENTED_ADDRESS, fenced, run_script

PAGE = "docs/security.md"


@pytest.mark.slow
def test_the_example_of_a_caller(tmp_path):
    (tmp_path / "blockhost.toml").write_text(fenced(PAGE, "toml")[0])
    making, serving = fenced(PAGE, "sh")[0].splitlines()
    run_script(making, tmp_path)
    command, shown = fenced(PAGE, "console")[0].removeprefix("$ ").split("\n", 1)
    with Host(*serving.removeprefix("blockhost serve").split(), cwd=tmp_path) as host:
        command = command.replace(DOCUMENTED_ADDRESS, host.address)
        assert run_script(command, tmp_path).stdout == shown
        allowed = command.replace("SendEmailBlock", """TextStatisticsBlock '{"text":"a"}'""")
        assert run_script(allowed, tmp_path).stdout.startswith("words: 1")
