"""Read lakes and run commands in tests."""

import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner

import exporter
from exporter.cli.main import steplake
from exporter.lake.data_file import as_declared
from exporter.lake.root import Lake
from exporter.sql.query import run_query
from exporter.sql.snapshot import Snapshot
from exporter.tables import declarations

ORIGIN = ("run", "step", "trace_id", "step_origin", "tag", "wall_time", "source", "source_offset")
NOTHING_FOUND = {"missing": [], "damaged": [], "stray": [], "warnings": []}  # by `verify`


def rows(lake, sql, options=None):
    return list(run_query(lake if isinstance(lake, Snapshot) else Snapshot(Lake(lake, options)), sql).rows)


def steps_in(lake, options=None):
    return [step for (step,) in rows(lake, "SELECT step FROM node_execs ORDER BY step", options)]


def data_files(lake, table="*"):
    """The files in a table's folder, other than those that the log keeps for queries under way."""
    if not (found := set(Path(lake).glob(f"{table}/run_key=*/**/*.parquet"))):
        return []
    states = Lake(lake, must_exist=False, for_repair=True).states(on_damage=lambda _: None).values()
    kept = {Path(lake) / path for state in states for path, until in state.kept.items() if until}
    return sorted(found - kept)


def globbed(lake, table):
    """A table's rows, going by the files that are there and not by what is committed."""
    tables = [as_declared(table, pq.ParquetFile(file).read()) for file in data_files(lake, table)]
    return pa.concat_tables(tables).to_pylist() if tables else []


def content(source, leave_out=ORIGIN, **options):
    """Every row that a source gives, apart from where it came from."""
    found = {}
    for part in exporter.read(source, **options):
        for name, table in part.tables.items():
            found.setdefault(name, []).extend(
                table.select([c for c in table.column_names if c not in leave_out]).to_pylist()
            )
    return found


def cli(*arguments, status=0, **options):
    result = CliRunner().invoke(steplake, [str(a) for a in arguments], catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def script(name):
    return shutil.which(name, path=str(Path(sys.executable).parent))


def flags(options, side="storage"):
    return [f"--{side}-option={key}={value}" for key, value in options.items()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def log_copies(lake, run="logs"):
    """The two files of each entry and checkpoint of a run, oldest first."""
    by_number = {}
    for path in sorted(lake.glob(f"_log/{run}-*/*.json")):
        by_number.setdefault(path.name[:8], []).append(path)
    return list(by_number.values())


def every_row(lake):
    """Each table as a glob sees it. op_kinds may keep an op of a trace that has gone."""
    tables = {name: globbed(lake, name) for name in declarations.table_names()}
    ran = {row["op_id"] for row in tables["op_runs"]}
    tables["op_kinds"] = [row for row in tables["op_kinds"] if row["op_id"] in ran]
    return {name: sorted(map(repr, found)) for name, found in tables.items()}


def as_read(counts):
    """Of the rows that a lake has in each table, those that `read` gives too."""
    return {name: count for name, count in counts.items() if name == "traces" or declarations.table(name).family}
