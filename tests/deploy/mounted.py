"""The three files that a deployment mounts."""

from click.testing import CliRunner

from blockhost.cli.main import cli

TOKEN = "a-token-for-tests"
AUTHORIZATION = (("authorization", f"Bearer {TOKEN}"),)
SIGNING_KEY = "a key that only the vault knows"


def write_secrets(folder):
    """Writes `token`, `vault.key` and `secrets.vault`, and returns the flags that name them."""
    (folder / "token").write_text(TOKEN + "\n")
    flags = [f"--vault={folder / 'secrets.vault'}", f"--key-file={folder / 'vault.key'}"]
    for words in ("init", "set signing --provider webhooks --type api_key"):
        result = CliRunner().invoke(cli, ["vault", *words.split(), *flags], SIGNING_KEY)
        assert result.exit_code == 0, result.output
    return [*flags, f"--token-file={folder / 'token'}"]
