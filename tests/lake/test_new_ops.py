"""Each op is stored once in its run."""

from unittest import mock

import exporter
from exporter.lake import new_ops
from tests.support import data
from tests.support.lakes import rows


def test_a_writer_reads_each_file_of_ops_once(lake):
    reading = mock.patch.object(new_ops, "read_file", wraps=new_ops.read_file)
    with reading as read, exporter.Writer(lake, "run") as writer:
        for step in range(8):
            writer.add(data.stats([data.node("always", 0, 5), data.node(f"op{step}", 5, 5)]), step)
            writer.flush()
    assert read.call_count == 7
    assert rows(lake, "SELECT count(*), count(DISTINCT op_id) FROM op_kinds") == [(9, 9)]
