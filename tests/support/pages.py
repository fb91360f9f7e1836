"""The files that are generated from the product. `make docs` runs this module to rewrite them."""

import inspect
import re
import shlex
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import click

import exporter
from exporter.cli.main import steplake
from exporter.sql import catalog
from exporter.tables import declarations
from tests.support import noisy_runs
from tests.support.data import ROOT
from tests.support.lakes import cli


def _table(header, rows):
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows])


def views_page():
    views = sorted(catalog.public_views(), key=lambda view: view.topic != "time")
    index = _table(["View", "Question"], [[f"[{v.name}](#{v.name})", v.headings["Question"]] for v in views])
    parts = ["# Views", "Generated from the headers in `queries/` by `make docs`.", index]
    for view in views:
        parts += [f"## {view.name}", *(f"**{key}:** {text}" for key, text in view.headings.items())]
        parts.append(_table(["Column", "Meaning"], [[f"`{name}`", doc] for name, doc in view.columns.items()]))
    return "\n\n".join(parts) + "\n"


def tables_page():
    parts = [
        "# Tables",
        "Generated from `schemas/` by `make docs`. A type with `?` may be NULL, as where a message is absent. "
        "Enums are stored by name, or as their number if unknown.",
    ]
    for table in declarations.all_tables():
        parts += [f"## {table.name}", f"{table.row} Partitioned by {', '.join(['run', *table.partition])}."]
        columns = [[f"`{c.name}`", f"`{c.type}{'?' * c.nullable}`", c.doc] for c in table.columns]
        parts.append(_table(["Column", "Type", "Meaning"], columns))
    return "\n\n".join(parts) + "\n"


def commands_page():
    parts = ["# Commands", "Generated from `--help` by `make docs`. `export-to-parquet` is `steplake export`."]
    for name, command in steplake.commands.items():
        text = command.get_help(
            click.Context(command, info_name=f"steplake {name}", terminal_width=100, help_option_names=["-h", "--help"])
        )
        parts += [f"## steplake {name}", f"```\n{text}\n```"]
    return "\n\n".join(parts) + "\n"


def run_line(line, status=0):
    program, *arguments = shlex.split(line, comments=True)
    return cli(*(["export"] if program == "export-to-parquet" else []), *arguments, status=status).stdout


def link_checkout(folder):
    for name in ("examples", "tests"):
        (Path(folder) / name).symlink_to(ROOT / name)


def with_output(path):
    """Run the page's exports, and fill in the output of each line that begins with $."""
    page = (ROOT / path).read_text()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        link_checkout(folder)
        for line in re.findall(r"(?m)^export-to-parquet .*", page):
            run_line(line)

        def shown(match):
            return f"$ {match[1]}\n{run_line(match[1], status=3 if ' compare ' in match[1] else 0)}"

        return re.sub(r"(?m)^\$ (.*)\n[^`]*", shown, page)


def compare_page():
    """Fill in the simulation's two tables."""
    machines = {"Quiet": noisy_runs.QUIET, "Noisy": noisy_runs.NOISY}
    changes = [{"by": 0.05}, {"by": 0.1}, {"by": 0.5}, {"by": 0.1, "op": "sort1"}, {"stall": 10}]
    tables = {
        "Base runs": [
            [name, str(runs), f"{noisy_runs.compare_rate(machine, runs, 10_000):.2%}"]
            + [f"{noisy_runs.compare_rate(machine, runs, 1000, **change):.0%}" for change in changes]
            for name, machine in machines.items()
            for runs in (1, 5, 10)
        ],
        "Runs before and after": [
            [name, f"{before} and {after}", f"{noisy_runs.history_rate(machine, before, after, 2000):.2%}"]
            + [f"{noisy_runs.history_rate(machine, before, after, 500, by):.0%}" for by in (0.06, 0.1, 0.5)]
            for name, machine in machines.items()
            for before, after in ((10, 3), (10, 10), (30, 30))
        ],
    }
    page = (ROOT / "docs/compare.md").read_text()
    for column, rows in tables.items():
        old = re.search(rf"(?m)^\| (Machine \| {column} .*) \|(\n\|.*)*", page)
        page = page.replace(old[0], _table(old[1].split(" | "), rows))
    return page


def surface():
    """One line for each thing that a user's program may rely on."""
    callables = {name: getattr(exporter, name) for name in exporter.__all__ if name != "SteplakeError"}
    callables |= {f"Writer.{name}": getattr(exporter.Writer, name) for name in ("add", "flush", "close")}
    lines = [f"exporter.{name}" for name in exporter.__all__]
    for name, function in callables.items():
        for position, p in enumerate(inspect.signature(function).parameters.values()):
            default = "" if p.default is p.empty else f"={p.default!r}"
            lines.append(f"exporter.{name}({'*' if p.kind is p.KEYWORD_ONLY else position}, {p.name}{default})")
    lines += [f"steplake {name} {flag}" for name, c in steplake.commands.items() for p in c.params for flag in p.opts]
    with tempfile.TemporaryDirectory() as lake:
        exporter.Writer(lake, "empty")
        db = exporter.connect(lake)
        for name in catalog.public_names():
            relation = db.sql(f"FROM {name}" + "('a', 'b')" * (name == "regressions"))
            lines += [f"{name}.{column} {kind}" for column, kind in zip(relation.columns, relation.types, strict=True)]
    return lines


def name_in(line):
    """How the changelog names a line of the surface: `steplake COMMAND FLAG`, `exporter.FUNCTION` or `VIEW.COLUMN`."""
    return line if line.startswith("steplake ") else re.split("[ (]", line)[0]


SIMULATED = "docs/compare.md"  # it takes minutes, so `make docs` rewrites it only if ARGS names it
GENERATED = {
    "docs/views.md": views_page,
    "docs/tables.md": tables_page,
    "docs/commands.md": commands_page,
    **{path: partial(with_output, path) for path in ("README.md", "docs/cookbook.md")},
    SIMULATED: compare_page,
}

if __name__ == "__main__":
    for path in sys.argv[1:] or [path for path in GENERATED if path != SIMULATED]:
        print(path)
        (ROOT / path).write_text(GENERATED[path]())
