"""steplake: TensorFlow, JAX and PyTorch profiles as a Parquet lake, with DuckDB views."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from exporter.base.errors import SteplakeError

if TYPE_CHECKING:
    from exporter.analysis.compare import compare
    from exporter.analysis.explain import explain
    from exporter.analysis.history import history
    from exporter.analysis.report.page import report
    from exporter.analysis.timeline import timeline
    from exporter.jobs.export import export
    from exporter.jobs.repair import repair
    from exporter.jobs.step_tables import StepTables, read
    from exporter.jobs.writer import Writer
    from exporter.sql.connect import connect
    from exporter.upkeep.compact import compact
    from exporter.upkeep.drop import drop
    from exporter.upkeep.label import label
    from exporter.upkeep.refresh import refresh
    from exporter.upkeep.register import register
    from exporter.upkeep.status import status
    from exporter.upkeep.verify import verify

__all__ = [
    "StepTables",
    "SteplakeError",
    "Writer",
    "compact",
    "compare",
    "connect",
    "drop",
    "explain",
    "export",
    "history",
    "label",
    "read",
    "refresh",
    "register",
    "repair",
    "report",
    "status",
    "timeline",
    "verify",
]

# Loaded on first use: exporting needs no DuckDB, and querying no decoder.
_MODULES = {
    "StepTables": "jobs.step_tables",
    "Writer": "jobs.writer",
    "compact": "upkeep.compact",
    "compare": "analysis.compare",
    "connect": "sql.connect",
    "drop": "upkeep.drop",
    "explain": "analysis.explain",
    "export": "jobs.export",
    "history": "analysis.history",
    "label": "upkeep.label",
    "read": "jobs.step_tables",
    "refresh": "upkeep.refresh",
    "register": "upkeep.register",
    "repair": "jobs.repair",
    "report": "analysis.report.page",
    "status": "upkeep.status",
    "timeline": "analysis.timeline",
    "verify": "upkeep.verify",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'exporter' has no attribute {name!r}")
    return getattr(import_module(f"exporter.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
