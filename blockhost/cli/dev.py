"""`blockhost dev`."""

import click

from blockhost.cli.serve import serve

dev = click.Command(
    "dev",
    callback=serve.callback,
    params=serve.params,
    context_settings={"default_map": {"reload": True, "ui": True, "http_listen": "127.0.0.1:8050"}},
    help="""Try blocks in a browser while you edit them.

    This is `serve` with --reload, --ui and an HTTP port on loopback, and takes the same flags. It
    prints the page's address. If port 8050 is taken, it picks a free one.
    """,
)
