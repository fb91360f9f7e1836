import random
from collections import defaultdict

import pyarrow as pa
import pytest

from exporter.lake import partition
from exporter.lake.data_file import decode
from exporter.tables.parquet import arrow_writer, encode, row_groups
from exporter.tables.picked import Picked


@pytest.mark.parametrize("writer", [encode, arrow_writer.encode])
@pytest.mark.parametrize("is_scattered", [False, True])
def test_each_part_has_its_rows_by_step_and_then_as_they_came(is_scattered, writer, monkeypatch):
    monkeypatch.setattr(row_groups, "ROW_GROUP_ROWS", 50)
    dice = random.Random(1)
    rows = [{"step": dice.choice([None, *range(30)]), "device": dice.choice("ab"), "n": n} for n in range(600)]
    if not is_scattered:
        rows.sort(key=lambda row: (row["device"], 99 if row["step"] is None else row["step"]))
    table = pa.concat_tables(pa.Table.from_pylist(some) for some in (rows[:100], rows[100:]))
    table = table.set_column(1, "device", table["device"].dictionary_encode())
    groups = {step: step // 20 * 20 for step in range(30)}
    expected = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["step"] or 0):
        expected[groups.get(row["step"]), row["device"]].append(row)

    parts = {(group, device): part for group, device, part in partition.split(table, [0, 20], by_device=True)}
    assert {isinstance(part, Picked) for part in parts.values()} == {is_scattered}
    assert {key: decode(writer(part)).to_pylist() for key, part in parts.items()} == expected
