"""The installed commands. Their imports take long enough for Ctrl-C to fall into them."""

import sys
from importlib import import_module


def steplake() -> None:
    _run("main", "steplake")


def export_to_parquet() -> None:
    _run("export", "export_command")


def _run(module: str, name: str) -> None:
    try:
        command = getattr(import_module(f"exporter.cli.{module}"), name)
    except KeyboardInterrupt:
        sys.stderr.write("error: interrupted\n")
        sys.exit(130)
    command()
