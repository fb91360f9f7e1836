"""Compute the causes of a large profile a few steps at a time, since DuckDB cannot spill all that their sweep holds."""

from collections.abc import Callable

import duckdb

SLICED = "_window_causes"
REPLACED = ("_cause_claims", "_cause_windows")
CLAIMS_AT_ONCE = 2_000_000


def save_in_slices(execute: Callable[[str], duckdb.DuckDBPyConnection]) -> None:
    """Leave SLICED reading a table. The REPLACED views must then be defined again."""
    execute("CREATE TABLE _all_claims AS FROM _cause_claims; CREATE OR REPLACE VIEW _cause_claims AS FROM _all_claims")
    ((claims,),) = execute("SELECT count(*) FROM _all_claims").fetchall()
    numbered = f"ntile({claims // CLAIMS_AT_ONCE + 1}) OVER (ORDER BY trace_id, start_ns) AS slice"
    execute(f"CREATE TABLE _all_windows AS SELECT *, {numbered} FROM _cause_windows")
    ((count,),) = execute("SELECT coalesce(max(slice), 1) FROM _all_windows").fetchall()
    for number in range(1, count + 1):
        windows = f"SELECT * EXCLUDE (slice) FROM _all_windows WHERE slice = {number}"
        execute(f"CREATE OR REPLACE VIEW _cause_windows AS {windows}")
        execute(f"INSERT INTO _sliced FROM {SLICED}" if number > 1 else f"CREATE TABLE _sliced AS FROM {SLICED}")
    execute(f"CREATE OR REPLACE VIEW {SLICED} AS FROM _sliced; DROP TABLE _all_claims; DROP TABLE _all_windows")
