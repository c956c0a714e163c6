"""`blockhost runs`: the runs on a host that have an idempotency key."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from blockhost.cli.location import ANSWER_SECONDS, Connection, running_host_options
from blockhost.cli.parameters import TEXT, json_option, print_json
from blockhost.cli.run.printing import outliving, output_file_options, print_run, use_utf8
from blockhost.cli.run.results import error_object

if TYPE_CHECKING:
    from blockhost.v1 import blockhost_pb2 as pb

_UNKNOWN_KEY = "a key belongs to the caller that used it, and lasts as long as the host keeps runs"


@click.group()
def runs() -> None:
    """Show, follow or cancel a run by its key."""


@runs.command()
@click.argument("key", type=TEXT)
@json_option
@running_host_options
def show(connection: Connection, key: str, as_json: bool) -> None:
    """Say what has become of a run."""
    with connection.open(_UNKNOWN_KEY) as client:
        status = _described(client.get_run(key, deadline=ANSWER_SECONDS))
    if as_json:
        print_json(status)
        return
    rows = {
        "Run": status["run_id"],
        "Block": status["block_id"],
        "State": status["state"].lower(),
        "Outputs": status["output_count"],
    }
    if error := status["error"]:
        rows["Error"] = f"{error['code']}: {error['message']}"
    for label, value in rows.items():
        click.echo(f"{label:8} {value}")


@runs.command()
@click.argument("key", type=TEXT)
@click.option(
    "--skip-outputs",
    type=click.IntRange(0, 2**63 - 1),
    default=0,
    metavar="N",
    help="Leave out the first N outputs.",
)
@output_file_options
@json_option
@running_host_options
def attach(
    connection: Connection,
    key: str,
    skip_outputs: int,
    output_dir: Path,
    no_save: bool,
    as_json: bool,
) -> None:
    """Print a run's outputs, past and to come, as `run` does."""
    from blockhost.cli.run.files import RunFiles

    use_utf8()
    with connection.open(_UNKNOWN_KEY) as client, outliving(key, connection.connect):
        block = client.get_run(key, deadline=ANSWER_SECONDS).block_id
        files = RunFiles.of_past_run(client, block, None if no_save else output_dir)
        print_run(client.attach(key, skip_outputs=skip_outputs), files, as_json, lambda _: "")


@runs.command()
@click.argument("key", type=TEXT)
@json_option
@running_host_options
def cancel(connection: Connection, key: str, as_json: bool) -> None:
    """Stop a run. One that has already ended stays as it is."""
    with connection.open(_UNKNOWN_KEY) as client:
        status = _described(client.cancel_run(key, deadline=ANSWER_SECONDS))
    if as_json:
        print_json(status)
    elif status["state"] == "RUNNING":
        click.echo("The run has been told to stop.")
    elif status["error"] and status["error"]["code"] == "CANCELLED":
        click.echo("The run is cancelled.")
    else:
        click.echo("The run had already ended.")


def _described(status: "pb.RunStatus") -> dict[str, Any]:
    from blockhost.client import RunError
    from blockhost.v1.blockhost_pb2 import RunState

    failed = status.HasField("error")
    return {
        "run_id": status.run_id,
        "block_id": status.block_id,
        "state": RunState.Name(status.state).removeprefix("RUN_STATE_"),
        "output_count": status.output_count,
        "error": error_object(RunError(status.error, status.run_id)) if failed else None,
    }
