"""The `steplake` command."""

import click

from exporter.cli.common import HELP_FLAGS
from exporter.cli.explain import explain
from exporter.cli.export import export_command
from exporter.cli.pictures import report, timeline
from exporter.cli.questions import compare, query, views
from exporter.cli.upkeep import compact, drop, refresh, status, verify


@click.group(
    context_settings=HELP_FLAGS,
    commands=[export_command, explain, query, views, status, compare, report, timeline, refresh, compact, verify, drop],
)
@click.version_option(package_name="steplake")
def steplake() -> None:
    """Query TensorFlow step statistics and profiles as a Parquet lake.

    \b
    Example:
      steplake export logs/ lake/
      steplake explain lake/
      steplake query lake/ top_ops
    """
