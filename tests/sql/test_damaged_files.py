"""A flipped bit, wherever it lies in a data file, gives an error that names the file."""

import random
import secrets
import shutil
import subprocess

import duckdb
import fsspec
import pytest

import exporter
from exporter.lake import checksums
from exporter.lake.records import DataFile
from tests.support import data
from tests.support.lakes import cli, rows, script

TOTAL = "SELECT sum(all_end_rel_nanos) FROM node_execs"


def damage_a_name(lake):
    path = max(lake.glob("node_execs/**/*.parquet"), key=lambda path: path.stat().st_size)
    path.write_bytes(path.read_bytes().replace(b"all_end_rel_nanos", b"all_end_rel_nanor"))
    return path


def copy_to_memory(lake):
    url = f"memory://{secrets.token_hex(4)}"
    fsspec.filesystem("memory").pipe({f"{url}/{p.relative_to(lake)}": p.read_bytes() for p in lake.rglob("*.*")})
    return url


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.quick_cases(1)
def test_a_columns_name(is_old, is_remote, lake):
    shutil.copytree(data.DATA / "lake_v1", lake) if is_old else exporter.export(data.EXAMPLES / "cnn", lake)
    name = damage_a_name(lake).name
    place = copy_to_memory(lake) if is_remote else lake
    (line,) = cli("query", place, TOTAL, status=1).stderr.splitlines()
    assert name in line and "steplake repair" in line
    with pytest.raises((duckdb.Error, exporter.SteplakeError), match=name):
        exporter.connect(place).sql(TOTAL).fetchall()


@pytest.mark.slow
def test_a_columns_name_in_the_shell(lake):
    exporter.export(data.EXAMPLES / "cnn", lake)
    name = damage_a_name(lake).name
    done = subprocess.run(
        [script("duckdb"), "-init", "views.sql", "-c", TOTAL], cwd=lake, capture_output=True, text=True
    )
    assert done.returncode and f"{name} is damaged" in done.stderr and "NULL" not in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("is_remote", [False, True])
def test_any_bit(is_remote, lake, monkeypatch):
    monkeypatch.setattr(checksums, "BLOCK_BYTES", 1000)
    exporter.export(data.EXAMPLES / "cnn", lake)
    path, dice = max(lake.glob("node_execs/**/*.parquet"), key=lambda path: path.stat().st_size), random.Random(0)
    content = path.read_bytes()
    for _ in range(30):
        flipped = bytearray(content)
        flipped[dice.randrange(len(content))] ^= 1 << dice.randrange(8)
        path.write_bytes(flipped)
        with pytest.raises(exporter.SteplakeError, match=path.name):
            rows(copy_to_memory(lake) if is_remote else lake, "FROM node_execs")


def test_a_connection_reads_no_file_whole_before_a_query_needs_it(lake):
    exporter.export(data.EXAMPLES / "cnn", lake)
    damage_a_name(lake)
    assert exporter.connect(lake).sql("SELECT count(*) FROM traces").fetchall() == [(8,)]


def test_a_range_is_checked_by_the_blocks_that_it_touches(monkeypatch):
    monkeypatch.setattr(checksums, "BLOCK_BYTES", 4)
    content = bytes(range(10))
    file, blocks = DataFile("path", 0, len(content), 0, "", None, None), checksums.of_blocks(content)
    assert [checksums.whole_blocks(10, *span) for span in ((0, 1), (1, 3), (2, 6), (9, 10))] == [
        (0, 2),
        (0, 6),
        (2, 6),
        (6, 10),
    ]
    for start, end in ((0, 2), (0, 6), (2, 6), (2, 10)):
        checksums.check_blocks(file, blocks, content[start:end], start, end)
        with pytest.raises(exporter.SteplakeError, match="path is damaged"):
            checksums.check_blocks(file, blocks, b"\xff" + content[start + 1 : end], start, end)
