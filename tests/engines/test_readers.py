"""Other engines read the Delta tables, and get the rows that steplake does."""

import re
import shutil

import deltalake
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import exporter
from exporter.families.registry import FAMILIES
from tests.support import data, engines, stores
from tests.support.engines import bag
from tests.support.lakes import contents

pytestmark = pytest.mark.slow


def by_deltalake(path, options=None):
    table = deltalake.DeltaTable(path, storage_options=options).to_pyarrow_table()
    return bag(tuple(row.values()) for row in table.to_pylist(maps_as_pydicts="strict"))


def test_deltalake(full_lake, wanted):
    assert {kind for _, _, _, kind, *_ in wanted["traces"]} == set(FAMILIES)
    assert any(isinstance(value, int) and value >= 2**63 for row in wanted["devices"] for value in row)
    for name, rows in wanted.items():
        assert by_deltalake(full_lake / name) == rows, name


def test_deltalake_on_s3(moto_port):
    lake, options = f"s3://{stores.BUCKET}/engines", stores.s3_options(moto_port)
    engines.fill(lake, options, commits=2)
    theirs = {
        "aws_endpoint_url": options["endpoint_url"],
        "aws_access_key_id": stores.KEY,
        "aws_secret_access_key": stores.SECRET,
        "aws_region": "us-east-1",
        "aws_allow_http": "true",
    }
    for name, rows in engines.tables_of(lake, options).items():
        assert by_deltalake(f"{lake}/{name}", theirs) == rows, name


def test_polars(full_lake, wanted, monkeypatch):
    for name, rows in wanted.items():
        found = polars.scan_delta(str(full_lake / name)).collect().rows()
        if name == "runs":
            found = [
                (run, labels if isinstance(labels, dict) else dict(map(dict.values, labels))) for run, labels in found
            ]
        assert bag(found) == rows, name
    monkeypatch.chdir(full_lake.parent)
    (code,), names = re.findall(r"(?s)```python\n(.*?)```", (data.ROOT / "docs/engines.md").read_text()), {}
    exec(code, names)
    assert len(names["steps"]) >= 16


@pytest.fixture
def spark():
    from pysail.spark import SparkConnectServer
    from pyspark.sql import SparkSession

    server = SparkConnectServer(ip="127.0.0.1")
    server.start()
    session = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").getOrCreate()
    yield session
    session.stop()
    server.stop()


def test_spark_sql(full_lake, wanted, spark):
    for statement in exporter.register(full_lake, engine="spark"):
        spark.sql(statement)
    spark.sql("USE DATABASE steplake")
    for query, rows in [
        *((f"SELECT * FROM {name}", rows) for name, rows in wanted.items()),
        *engines.manual_queries(full_lake),
    ]:
        assert rows and bag(spark.sql(query).collect()) == rows, query


def test_statistics_let_an_engine_skip_other_runs_and_steps(full_lake):
    table = deltalake.DeltaTable(full_lake / "op_runs")
    fragments = table.to_pyarrow_dataset().get_fragments
    of_run = pa.compute.field("run") == "run=7/it's"
    assert len(list(fragments(of_run))) == 1 < len(table.file_uris())
    assert list(fragments(of_run & (pa.compute.field("step") == 20))) == []


def test_another_engine_can_neither_vacuum_nor_optimize_nor_write(full_lake, tmp_path):
    lake = shutil.copytree(full_lake, tmp_path / "copy")
    before, table = contents(lake), deltalake.DeltaTable(lake / "op_runs")
    for change in (
        lambda: table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True),
        table.optimize.compact,
        table.delete,
    ):
        with pytest.raises(deltalake.exceptions.DeltaError, match=r"(?i)feature"):
            change()
    assert before.items() <= contents(lake).items() and exporter.verify(lake)["ok"]


@pytest.mark.parametrize("number", [1, 2])
def test_an_old_lake_is_published_without_unsigned_columns(number, lake):
    shutil.copytree(data.DATA / f"lake_v{number}", lake)
    before = engines.tables_of(lake)
    assert exporter.refresh(lake)["ok"]
    assert not any("uint" in str(pq.read_schema(path).types) for path in lake.rglob("*.parquet"))
    for name, rows in before.items():
        assert by_deltalake(lake / name) == rows, name


def test_a_table_that_was_written_afresh_is_read_rightly_by_a_reader_that_knew_the_old_one(full_lake, wanted, tmp_path):
    lake = shutil.copytree(full_lake, tmp_path / "copy")
    table = deltalake.DeltaTable(lake / "traces")
    max((lake / "traces/_delta_log").glob("*.json")).write_text("{")
    assert exporter.repair(lake)["republished"] == ["traces"]
    table.update_incremental()
    assert table.to_pyarrow_table().num_rows == wanted["traces"].total()
    assert by_deltalake(lake / "traces") == wanted["traces"]
