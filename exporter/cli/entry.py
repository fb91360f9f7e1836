"""The installed commands. Their imports take long enough for Ctrl-C to fall into them."""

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
    atexit.register(gc.freeze)  # or Python spends a twentieth of a short command collecting them on its way out
    for library in ("numpy", "pandas"):  # Arrow and DuckDB would load them if installed, which doubles a short command
        sys.modules.setdefault(library, None)  # type: ignore[arg-type]
    try:
        command = getattr(import_module(f"exporter.cli.{module}"), name)
    except KeyboardInterrupt:
        sys.stderr.write("error: interrupted\n")
        sys.exit(130)
    command()
