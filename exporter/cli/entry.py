"""Entry points of the installed commands. They catch Ctrl-C during the slow imports."""

import atexit
import gc
import sys
from importlib import import_module


def steplake() -> None:
    _run("main", "steplake")


def export_to_parquet() -> None:
    _run("export", "export_command")


def _run(module: str, name: str) -> None:
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # otherwise garbage collection at exit takes 5% of a short command
    # Block these imports. Arrow and DuckDB would load them if installed, which doubles a short command's time.
    for library in ("numpy", "pandas"):
        sys.modules.setdefault(library, None)  # type: ignore[arg-type]
    try:
        command = getattr(import_module(f"exporter.cli.{module}"), name)
    except KeyboardInterrupt:
        sys.stderr.write("error: interrupted\n")
        sys.exit(130)
    command()
