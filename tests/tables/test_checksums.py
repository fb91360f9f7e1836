import pyarrow.parquet as pq

import exporter
from tests.support import data
from tests.support.flips import check_flips
from tests.support.lakes import cli


def test_flips_in_a_small_lake(lake, tmp_path):
    exporter.export(data.EXAMPLES / "cnn", lake)
    check_flips(lake, 20, tmp_path / "flipped.parquet")


def test_a_query_on_a_flipped_bit_says_what_to_do(lake):
    exporter.export(data.EXAMPLES / "cnn", lake)
    path = next(lake.glob("node_execs/**/*.parquet"))
    chunk = pq.read_metadata(path).row_group(0).column(pq.read_schema(path).get_field_index("all_start_micros"))
    content = bytearray(path.read_bytes())
    content[chunk.data_page_offset + chunk.total_compressed_size // 2] ^= 1
    path.write_bytes(content)
    assert "steplake repair" in cli("query", lake, "SELECT sum(all_start_micros) FROM node_execs", status=1).stderr
    assert "repair" not in cli("query", lake, "SELECT zstd_level FROM traces", status=1).stderr
