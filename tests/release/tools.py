"""Installs and runs the other languages' tools."""

import subprocess

from tests.clients.drivers import CLIENTS, make

TOOLS = CLIENTS / ".tools"


def install(target, folder=CLIENTS):
    failure = make(folder, target)
    assert failure is None, failure


def attempt(*command, **options):
    """Runs a program, and returns its exit status and all that it printed."""
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    return done.returncode, done.stdout


def succeed(*command, **options):
    """Runs a program that must not fail, and returns what it printed."""
    status, printed = attempt(*command, **options)
    assert status == 0, f"{command[0]} exited with {status}:\n{printed}"
    return printed


def complaints(*command, **options):
    """Runs a checker, and returns the lines that it printed if it failed."""
    status, printed = attempt(*command, **options)
    return (printed.splitlines() or [f"{command[0]} exited with {status}"]) if status else []
