"""The file of `--config`."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from blockhost._errors import ConfigError
from blockhost.cli.main import cli
from blockhost.cli.parameters import read_config
from blockhost.model.config_file import ConfigFile, EnvironmentSpec
from tests.support.pages import fenced

EXAMPLE = fenced("docs/configuration.md", "toml")[0]


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "blockhost.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_config(path)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_the_example_as_editors_save_it(read, tmp_path, encoding, ending):
    legacy = tmp_path / "legacy"
    assert read(EXAMPLE.replace("\n", ending).encode(encoding)).environments == {
        "legacy": EnvironmentSpec("legacy", (str(legacy),), str(legacy / "requirements.txt"))
    }


def test_an_empty_file_is_like_none(read):
    assert read("# Nothing yet.\n") == read_config(None) == ConfigFile()


def test_paths_count_from_the_file_and_commands_stay_commands(tmp_path, monkeypatch):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/b.toml").write_text(
        '[environments]\na = {paths = ["../a", "/b", "~/c"], python = "venv/bin/python"}\n'
        'b = {paths = ["."], python = "python3.12"}'
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "/home/me")
    a, b = read_config(Path("conf/b.toml")).environments.values()
    assert a.paths == (f"{tmp_path}/a", "/b", "/home/me/c")
    assert (a.python, b.python) == (f"{tmp_path}/conf/venv/bin/python", "python3.12")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[environment.a]", 'unknown key environment; the nearest known key is "environments"'),
        ("[environments.a]\nPYTHON = 'x'", 'a.PYTHON; the nearest known key is "python"'),
        ("[environments.a]\n'?' = 1", 'unknown key environments.a."?"; the nearest known key'),
        ("[[environments]]", "environments must be a table, but is a list"),
        ("[environments]\npaths = ['a']", "environments.paths must be a table, but is a list"),
        ("[environments.a]", "environments.a.paths is missing or empty"),
        ("[environments.a]\npaths = 'a'", "a.paths must be a list, but is a string"),
        ("[environments.a]\npaths = [1]", "must be a list of strings, but holds a whole number"),
        ("[environments.a]\npaths = ['']", "a.paths has an empty string"),
        ('[environments.a]\npaths = ["\\u0000"]', "a.paths has a NUL character"),
        ("[environments.default]\npython = 3.10", "python must be a string, but is a number"),
        ("[environments.default]\npython = '3.12'", "only together with `requirements`"),
        ("[environments.'../a']", '"../a" cannot be the name of an environment'),
        ("\n[environments.a", "is not valid TOML"),
        pytest.param("a = " + "[" * 5000, "is not valid TOML", id="deep"),
        (b"# caf\xe9", "is not UTF-8 text"),
        pytest.param("#" * 2**21, "is larger than 1 MiB", id="large"),
    ],
)
def test_a_mistake_is_named(read, content, message):
    with pytest.raises(ConfigError) as caught:
        read(content)
    assert message in caught.value.message
    assert "blockhost.toml" in caught.value.message


@pytest.mark.parametrize(
    "command",
    ["serve", "list", "show X", "test", "check", "schema export", "generate --lang go --out x"],
)
def test_commands_read_the_file_that_the_variable_names(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(cli, command.split(), env={"BLOCKHOST_CONFIG": "absent.toml"})
    assert isinstance(result.exception, ConfigError)
    assert "cannot read the configuration file absent.toml" in result.exception.message


def test_a_running_host_has_its_own_file():
    result = CliRunner().invoke(cli, ["list", "--config", "a.toml", "--connect", "unix:/absent"])
    assert result.exception.message == "both --config and --connect were given"
