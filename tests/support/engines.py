"""A lake with every family, and what another engine must find in it."""

import re
from collections import Counter
from decimal import Decimal

import exporter
from exporter.lake.delta.published import all_table_names
from tests.support import data
from tests.support.lakes import rows

SOURCES = (
    "cases/rare_fields.pbtxt",
    "cluster/events",
    "tfdata",
    "xplane_tf",
    "devices",
    "timelines/hook",
    "pytorch/clean",
)
_OF_VIEWS = [
    "SELECT run, step, wall_ns FROM step_summary",
    "SELECT run, cause, sum(duration_ns) FROM step_causes GROUP BY ALL",
    """SELECT run, sum(duration_ns) FILTER (phase = 'forward'), sum(duration_ns) FILTER (phase = 'backward'),
        sum(duration_ns) FILTER (phase = 'optimizer') FROM step_phases
        RIGHT JOIN (SELECT DISTINCT run FROM step_summary) USING (run) GROUP BY run""",
    "SELECT run, op_name, sum(total_ns) FROM top_ops GROUP BY ALL",
    "SELECT run, layer, sum(total_ns) FROM op_costs WHERE layer IS NOT NULL GROUP BY ALL",
    "SELECT run FROM runs WHERE labels['commit'] = '4f2a9c1'",
]


def fill(lake, options=None, commits=22):
    """The lake has been through each kind of change, and holds files that no table may list."""
    common = {"storage_options": options}
    for source in SOURCES:
        exporter.export(data.DATA / source, lake, run=source.partition("/")[0], steps_per_partition=2, **common)
    exporter.export(data.PROFILES / "jax_clean", lake, labels={"commit": "4f2a9c1", "it's": "größe"}, **common)
    with exporter.Writer(lake, "run=7/it's", **common) as writer:
        for step in range(commits):  # by default, past a checkpoint
            writer.add(data.small_step(step % 3), step - 2)
            writer.flush()
    exporter.export(data.DATA / "xplane_jax", lake, run="dropped", **common)
    exporter.drop(lake, run="dropped", **common)
    assert exporter.compact(lake, **common)["ok"]


def plain(value):
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    if isinstance(value, dict):
        return tuple(sorted(value.items()))
    if isinstance(value, float):
        return repr(value)
    return int(value) if isinstance(value, Decimal) else bytes(value) if isinstance(value, bytearray) else value


def bag(found):
    return Counter(map(plain, found))


def tables_of(lake, options=None):
    """Each table that has rows, as steplake gives it."""
    db = exporter.connect(lake, storage_options=options)
    columns = {name: "run, labels" if name == "runs" else "*" for name in all_table_names()}
    found = {name: bag(db.sql(f"SELECT {some} FROM {name}").fetchall()) for name, some in columns.items()}
    return {name: some for name, some in found.items() if some}


def manual_queries(lake):
    """Each query of the manual's page, with the rows that the views give for it."""
    queries = re.findall(r"(?s)```sql\n(.*?)```", (data.ROOT / "docs/engines.md").read_text())
    return [(query, bag(rows(lake, ours))) for query, ours in zip(queries, _OF_VIEWS, strict=True)]
