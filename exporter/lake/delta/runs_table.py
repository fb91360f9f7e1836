"""The one data file of the published table `runs`."""

from collections.abc import Mapping

import pyarrow as pa

from exporter.lake import data_file
from exporter.tables import parquet

_LABELS = pa.map_(pa.string(), pa.field("value", pa.string(), nullable=False))


def encode(labels: Mapping[str, Mapping[str, str]]) -> bytes:
    runs = sorted(labels)
    pairs = pa.array([sorted(labels[run].items()) for run in runs], _LABELS)
    return parquet.encode(pa.table({"run": pa.array(runs, pa.string()), "labels": pairs}))


def decode(data: bytes) -> dict[str, dict[str, str]] | None:
    """Return the labels by run, or None if the file is damaged."""
    try:
        return {row["run"]: dict(row["labels"]) for row in data_file.decode(data).to_pylist()}
    except (pa.ArrowException, OSError, ValueError, KeyError):
        return None
