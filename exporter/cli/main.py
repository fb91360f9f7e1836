"""The `steplake` command."""

import click

from exporter.cli.common import HELP_FLAGS
from exporter.cli.compare import compare
from exporter.cli.explain import explain
from exporter.cli.export import export_command
from exporter.cli.history import history
from exporter.cli.query import query, views
from exporter.cli.register import register
from exporter.cli.report import report, timeline
from exporter.cli.upkeep import compact, drop, label, refresh, repair, status, verify

_ASKING = [explain, query, views, status, compare, history, report, timeline, register, verify]
_CHANGING = [export_command, label, refresh, compact, repair, drop]


@click.group(
    context_settings=HELP_FLAGS,
    commands=[*_ASKING, *_CHANGING],
)
@click.version_option(package_name="steplake")
def steplake() -> None:
    """Query TensorFlow, JAX and PyTorch profiles as a Parquet lake.

    \b
    Example:
      steplake export logs/ lake/
      steplake explain lake/
      steplake query lake/ top_ops
    """
