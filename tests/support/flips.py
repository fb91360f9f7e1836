"""A flipped bit gives an error or the same rows, and never other rows."""

import random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq


def by_duckdb(path):
    with duckdb.connect() as db:
        return db.execute(
            "SELECT count(*), sum(hash(t)) FROM read_parquet($1, hive_partitioning = false) AS t", [str(path)]
        ).fetchall()


def by_pyarrow(path):
    return pq.ParquetFile(path).read()


def flips(lake, count):
    """Yield a file and its content with one bit flipped, anywhere in its pages or their headers."""
    files = sorted(lake.glob("*/run_key=*/**/*.parquet"))
    sizes = [path.stat().st_size - pq.read_metadata(path).serialized_size - 12 for path in files]
    dice = random.Random(0)
    for path, size in dice.choices(list(zip(files, sizes, strict=True)), sizes, k=count):
        content = bytearray(path.read_bytes())
        content[4 + dice.randrange(size)] ^= 1 << dice.randrange(8)
        yield path, content


def check_flips(lake, count, copy):
    errors = 0
    for path, content in flips(lake, count):
        copy.write_bytes(content)
        for read in (by_duckdb, by_pyarrow):
            try:
                found = read(copy)
            except (duckdb.Error, pa.ArrowException, OSError):
                errors += 1
                continue
            assert found == read(path), (path, read)
    assert errors > count
