import csv
import io
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from unicodedata import combining, east_asian_width

import click
import pytest

from exporter.cli.main import steplake
from tests.support import data
from tests.support.lakes import cli, script


def test_export_prints_a_summary_and_a_first_query(lake):
    result = cli("export", data.EXAMPLES, lake)
    assert "Exported 16 traces" in result.stdout
    assert "decoder  C\n" in result.stdout
    assert result.stdout.splitlines()[-1] == f"Try: steplake explain {lake} --run cnn"
    assert result.stderr.startswith("Exporting: ")
    assert "Nothing new" in cli("export", data.EXAMPLES, lake).stdout


def test_a_terminal_gets_a_progress_bar(lake):
    ours, theirs = pty.openpty()
    command = [script("export-to-parquet"), data.EXAMPLES, lake]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}
    ) as job:
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    assert job.returncode == 0
    assert "━" in shown.decode()


def test_a_table_fits_a_terminal(recorded_lake, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    steplake.main(["query", str(recorded_lake), "top_ops", "--run=cnn"], standalone_mode=False)
    shown = capsys.readouterr()
    assert max(len(click.unstyle(line)) for line in shown.out.splitlines()) <= 80
    assert "median_ns" in shown.out
    assert "no room for run, " in shown.err


@pytest.mark.parametrize("on_terminal", [False, True])
def test_columns_line_up_whatever_the_script(on_terminal, lake_of, lake, monkeypatch, capsys):
    names = ["plain" * 12, "e\u0301te\u0301" * 20, "畳み込み" * 8, "[bold]:smile:"]
    lake_of(data.stats([data.node(name, 0, 1) for name in names]))
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: on_terminal)
    steplake.main(["query", str(lake), "SELECT op_name, 7 AS n FROM ops"], standalone_mode=False)
    lines = click.unstyle(capsys.readouterr().out).splitlines()
    widths = {sum({"W": 2}.get(east_asian_width(c), not combining(c)) for c in line) for line in lines}
    assert (len(lines), widths) == (5, {40 if on_terminal else 67})
    assert all(any(line.startswith(name[:4] if on_terminal else name) for line in lines) for name in names)
    assert any(line.startswith("[bold]:smile:") for line in lines)


def test_a_long_table_has_every_row(recorded_lake):
    assert cli("query", recorded_lake, "FROM range(1200) AS t(n)", "--limit=0").stdout.split()[1:] == [
        str(n) for n in range(1200)
    ]


def test_exit_statuses(logs, lake):
    source = data.write(logs / data.EVENTS, data.small_events([1]) + b"\x01")
    cli("export", logs, lake)
    cli("export", logs, lake, "--strict", status=1)
    assert "no such file" in cli("export", logs / "missing", logs, lake, status=1).stderr
    usage = [
        [logs],
        [logs, lake, "--kind=x"],
        [logs, source],
        [lake, logs],
        [source, logs],
        [f"{logs}/**.pb", lake],
        [logs, lake, "--run="],
    ]
    for arguments in usage:
        cli("export", *arguments, status=2)


def test_a_run_with_nothing_new_loads_neither_arrow_nor_duckdb(lake):
    cli("export", data.EXAMPLES, lake)
    command = [sys.executable, "-X", "importtime", script("export-to-parquet"), data.EXAMPLES, lake]
    imported = {
        line.split()[-1] for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert imported & {"fsspec", "pyarrow", "duckdb", "rich"} == {"fsspec"}


def test_a_table_is_readable_and_the_other_formats_exact(recorded_lake):
    sql = f"SELECT 1234567 a_ns, 50400001 b_bytes, 0.25 AS share, {2**64 - 1}::UBIGINT ptr, NULL c_ns, [1] l"
    assert cli("query", recorded_lake, sql).stdout.splitlines()[1].split("  ")[:2] == ["1.23 ms", "50.4 MB"]
    assert (
        cli("query", recorded_lake, sql, "--format=csv").stdout.splitlines()[1]
        == "1234567,50400001,0.25,18446744073709551615,,[1]"
    )
    (row,) = json.loads(cli("query", recorded_lake, sql, "--format=json").stdout)
    assert list(row.values()) == [1234567, 50400001, 0.25, 2**64 - 1, None, [1]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_filters_and_sql_from_a_file(encoding, recorded_lake, tmp_path):
    file = data.write(tmp_path / "q.sql", "-- steps\r\nSELECT step FROM step_summary;\r\n".encode(encoding))
    assert (
        cli("query", recorded_lake, "-f", file, "--run=cnn", "--step=20..30", "--format=csv").stdout == "step\n20\n30\n"
    )


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["top_op"], "did you mean top_ops"),
        (["SELECT * FROM step_sumary"], "did you mean step_summary"),
        (["with a as (from ops) from a, regresions(1, 2)"], "did you mean regressions"),
        (["SELECT wal_ns FROM step_summary"], "wall_ns"),
        (["ops", "--run=cnm"], "did you mean 'cnn'"),
    ],
)
def test_mistakes_get_a_suggestion(arguments, hint, recorded_lake):
    assert hint in cli("query", recorded_lake, *arguments, status=1).stderr


def test_names_stay_text(lake_of, lake):
    name, run = '=cmd()\x1b[2J,"x"', "it's\x1b]0;"
    lake_of(data.stats([data.node(name, 0, 1)]), run=run)
    query = ["query", lake, "SELECT op_name FROM ops", "--run", run]
    assert "\\x1b[2J" in cli(*query, color=True).stdout
    assert "\\x1b]0;" in cli("status", lake, color=True).stdout
    assert list(csv.reader(io.StringIO(cli(*query, "--format=csv").stdout)))[1] == [f"'{name}"]
    assert json.loads(cli(*query, "--format=json").stdout) == [{"op_name": name}]
    assert "Too few steps" in cli("compare", lake, run, run, status=4).stdout


def test_views_describes_views_and_tables():
    assert "Which ops cost most?" in cli("views").stdout
    assert "alloc_bytes" in cli("views", "allocation_records").stdout
    assert "peak_memory" in cli("views", "peak_memry", status=1).stderr


def test_long_ids_are_shown_only_if_asked_for_or_needed(lake_of, lake):
    def heading(*arguments):
        return cli("query", lake, *arguments).stdout.split("\n")[0]

    lake_of(data.stats([data.node("quick", 0, 5), data.node("slow", 5, 50)]))
    assert "trace_id" not in heading("step_summary") + heading("FROM ops")
    assert "trace_id" in heading("SELECT step, trace_id FROM ops") and "trace_id" in heading("ops", "--format=csv")
    assert "slow" in cli("query", lake, "ops", "--limit=1").stdout
    lake_of(data.stats([data.node("quick", 0, 6)]))
    assert "trace_id" in heading("step_summary")


DIRECTIONS = "\u061c\u200e\u200f\u202a\u202e\u2066"


def on_a_terminal(*arguments):
    reading, writing = pty.openpty()
    with open(reading, "rb", buffering=0) as terminal:
        subprocess.run([script("steplake"), *map(str, arguments)], stdout=writing, check=True)
        os.close(writing)
        return terminal.read(4096).decode()


@pytest.mark.slow
def test_no_name_acts_on_a_terminal_or_turns_the_report_around(lake_of, lake):
    name = f"a\x1b[2J\x9b{DIRECTIONS}z"
    lake_of(data.stats([data.node(name, 0, 1, f"Op{DIRECTIONS}")]), run=name)
    query = ["query", lake, "SELECT op_name, [op_name] FROM ops", "--format=csv"]
    for shown in (on_a_terminal(*query), cli("report", lake, "-o-").stdout, cli("explain", lake, color=True).stdout):
        assert "a\\x1b[2J\\x9b\\u061c\\u200e" in shown
        assert "\x1b[2J" not in shown and not set(shown) & set(f"\x9b{DIRECTIONS}")
    assert list(csv.reader(io.StringIO(cli(*query).stdout)))[1][0] == name


INTERRUPTED = """
import os, signal, sys, threading
from exporter.cli.main import steplake
from exporter.sql import snapshot
real = snapshot.Snapshot.execute
def execute(self, *_):
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    real(self, "CREATE TABLE endless AS SELECT sum(hash(range)) FROM range(10000000000000)")
snapshot.Snapshot.execute = execute
steplake(sys.argv[1:])
"""


@pytest.mark.slow
@pytest.mark.parametrize("command", [["explain"], ["query", "ops"], ["report", "-o-"], ["history"]])
def test_ctrl_c_gets_one_line(command, lake_of, lake):
    lake_of(data.small_step(1))
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED, command[0], lake, *command[1:]],
        capture_output=True,
        text=True,
        timeout=30,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
    )
    assert (done.returncode, done.stderr) == (130, "error: interrupted\n")
