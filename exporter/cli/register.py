"""The command that prints the statements for another engine."""

from typing import Any

import click

import exporter
from exporter.cli.common import Command, storage_option


@click.command(cls=Command)
@click.argument("lake")
@click.option(
    "--engine", type=click.Choice(["spark", "trino", "athena", "bigquery"]), required=True, help="The engine."
)
@click.option("--schema", metavar="NAME", default="steplake", show_default=True, help="The schema, or dataset, to use.")
@click.option("--location", metavar="URL", help="The lake as that engine reaches it, if it differs.")
@storage_option
def register(lake: str, **options: Any) -> None:
    """Print the SQL that registers the lake's Delta tables in another engine.

    \b
    Example:
      steplake register s3://lake/ --engine athena
    """
    for statement in exporter.register(lake, **options):
        click.echo(f"{statement};")
