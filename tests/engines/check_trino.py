"""Trino reads the Delta tables, and cannot change them. `make test-trino` runs this, and CI does not."""

import base64
import json
import os
import subprocess
import urllib.request
from pathlib import Path

import pytest

import exporter
from tests.support import data, engines, stores
from tests.support.engines import bag
from tests.support.lakes import contents


class QueryFailed(Exception):
    pass


def from_json(value, kind):
    if value is None or not kind.startswith(("array", "decimal", "varbinary", "double", "real")):
        return value
    if kind.startswith("array"):
        return [from_json(item, kind[6:]) for item in value]
    return {"de": int, "va": base64.b64decode}.get(kind[:2], float)(value)


def query(port, sql):
    headers = {"X-Trino-User": "test", "X-Trino-Catalog": "delta", "X-Trino-Schema": "steplake"}
    request, found = urllib.request.Request(f"http://127.0.0.1:{port}/v1/statement", sql.encode(), headers), []
    while request:
        with urllib.request.urlopen(request) as reply:
            page = json.load(reply)
        if "error" in page:
            raise QueryFailed(page["error"]["message"])
        for row in page.get("data", ()):
            found.append([from_json(value, column["type"]) for value, column in zip(row, page["columns"], strict=True)])
        request = "nextUri" in page and urllib.request.Request(page["nextUri"], headers=headers)
    return found


@pytest.fixture(scope="module")
def trino(full_lake, tmp_path_factory):
    prefix, folder, port = Path(os.environ["TRINO_PREFIX"]), tmp_path_factory.mktemp("trino"), stores.free_port()
    settings = {
        "jvm.config": "-Xmx2G -XX:TieredStopAtLevel=1 -Djdk.attach.allowAttachSelf=true",
        "node.properties": "node.environment=test node.bind-ip=127.0.0.1 node.internal-address=127.0.0.1",
        "config.properties": f"http-server.http.port={port} discovery.uri=http://127.0.0.1:{port} "
        f"plugin.dir={folder}/plugin",
        "catalog/delta.properties": "connector.name=delta_lake hive.metastore=file "
        f"hive.metastore.catalog.dir={folder}/meta "
        "delta.register-table-procedure.enabled=true delta.vacuum.min-retention=0s",
    }
    for name, text in settings.items():
        data.write(folder / "etc" / name, text.replace(" ", "\n"))
    (folder / "plugin").mkdir()
    (folder / "plugin/delta-lake").symlink_to(prefix / "opt/trino-server/plugin/delta-lake")
    command = [prefix / "opt/trino-server/bin/launcher", "run", f"--etc-dir={folder}/etc", f"--data-dir={folder}/data"]
    environment = os.environ | {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    with open(folder / "server.log", "w") as log:
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        stores.wait_until(lambda: query(port, "SELECT count(*) FROM system.runtime.nodes"), 180)
        for statement in exporter.register(full_lake, engine="trino"):
            query(port, statement)
        yield port
    finally:
        server.kill()
        server.wait()


def test_every_table_and_the_manuals_queries(trino, full_lake, wanted):
    tables = [(f"SELECT * FROM {name}", rows) for name, rows in wanted.items()]
    for sql, rows in [*tables, *engines.manual_queries(full_lake)]:
        assert bag(query(trino, sql)) == rows, sql


@pytest.mark.parametrize(
    "sql", ["CALL system.vacuum('steplake', 'op_runs', '0s')", "ALTER TABLE op_runs EXECUTE optimize"]
)
def test_it_cannot_change_a_table(sql, trino, full_lake):
    before = contents(full_lake)
    with pytest.raises(QueryFailed, match=r"(?i)writer"):
        query(trino, sql)
    assert contents(full_lake) == before
