"""steplake: TensorFlow step statistics and profiles as a Parquet lake, with DuckDB views."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from exporter.errors import SteplakeError

if TYPE_CHECKING:
    from exporter.jobs.export import export
    from exporter.jobs.read import StepTables, read
    from exporter.jobs.writer import Writer
    from exporter.sql.connection import connect

__all__ = ["StepTables", "SteplakeError", "Writer", "connect", "export", "read"]

# Loaded on first use: exporting needs no DuckDB, and querying no decoder.
_MODULES = {
    "StepTables": "jobs.read",
    "Writer": "jobs.writer",
    "connect": "sql.connection",
    "export": "jobs.export",
    "read": "jobs.read",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'exporter' has no attribute {name!r}")
    return getattr(import_module(f"exporter.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
