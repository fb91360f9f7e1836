"""Read the simulated lake's Delta tables without steplake's code, and check each version as it appears."""

import io
import json
import re
from functools import lru_cache

import pyarrow.parquet as pq

_LOG_FILE = re.compile(r"lake/(\w+)/_delta_log/(\d{20})\.(json|checkpoint\.parquet)")


@lru_cache(maxsize=4096)
def _actions(content):
    """None if the file is not whole yet."""
    if content.startswith(b"PAR1") and content.endswith(b"PAR1") and len(content) > 4:
        return [{"add": add} for add in pq.read_table(io.BytesIO(content), use_threads=False)["add"].to_pylist() if add]
    return [*map(json.loads, content.splitlines())] if b"commitInfo" in content and content.endswith(b"\n") else None


def files_at(world, table, version):
    """The paths in a version of a table, or None if its log does not reach back to a start."""
    later = []
    for number in range(version, -1, -1):
        checkpoint, commit = (
            _actions(world.files.get(f"lake/{table}/_delta_log/{number:020d}.{ending}", [b""])[0])
            for ending in ("checkpoint.parquet", "json")
        )
        if checkpoint is None and commit is None:
            return None
        later[:0] = commit if checkpoint is None else checkpoint
        if checkpoint is not None:
            break
    paths = []
    for action in later:
        if "add" in action:
            paths.append(f"{table}/{action['add']['path']}")
        elif "remove" in action:
            paths.remove(f"{table}/{action['remove']['path']}")
    return paths


def newest_versions(world):
    found = sorted((int(match[2]), match[1]) for path in world.files if (match := _LOG_FILE.fullmatch(path)))
    return {table: version for version, table in found if table != "runs"}


def published_files(world):
    return [path for table, version in newest_versions(world).items() for path in files_at(world, table, version)]


@lru_cache(maxsize=4096)
def _keys_in(content, table):
    columns = ["op_id"] if table == "op_kinds" else ["trace_id"]
    return set(pq.ParquetFile(io.BytesIO(content)).read(columns, use_threads=False)[0].to_pylist())


class Watch:
    """`state` returns what is committed, or None while the lake is damaged."""

    def __init__(self, world, state):
        self.world, self.state, self.versions, self.faults = world, state, {}, []
        world.on_put = self._see

    def _see(self, path):
        match = _LOG_FILE.fullmatch(path)
        if not match or match[1] == "runs" or (paths := files_at(self.world, match[1], int(match[2]))) is None:
            return
        table, version = match[1], int(match[2])
        if (table, version) in self.versions:
            if self.versions[table, version] != sorted(paths):
                self.faults.append(f"version {version} of {table} has changed")
            return
        self.versions[table, version] = sorted(paths)
        if state := self.state():
            self.faults += [f"{path} is not committed" for path in paths if not state.has(path)]
            self.faults += [f"{path} is deleted" for path in paths if f"lake/{path}" not in self.world.files]
            paths = [path for path in paths if f"lake/{path}" in self.world.files]
            # In this lake, a trace has one step and one device.
            keys = [key for path in paths for key in _keys_in(self.world.files[f"lake/{path}"][0], table)]
            if len(keys) > len(set(keys)):
                self.faults.append(f"version {version} of {table} holds a trace or an op twice")
