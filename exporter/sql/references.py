"""Find the relations that a query reads, with DuckDB's parser."""

import json
from collections.abc import Iterator
from typing import Any

import duckdb


def relations_in(db: duckdb.DuckDBPyConnection, select: str) -> list[str]:
    """Return the tables, views and table functions of a SELECT, without its own CTEs. Other statements give none."""
    ((tree,),) = db.execute("SELECT json_serialize_sql($1::VARCHAR)", [select]).fetchall()
    return list(dict.fromkeys(_walk(json.loads(tree), frozenset())))


def _walk(node: Any, ctes: frozenset[str]) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _walk(item, ctes)
    elif isinstance(node, dict):
        kind = node.get("type")
        if kind == "BASE_TABLE" and node["table_name"].lower() not in ctes:
            yield node["table_name"].lower()
        elif kind == "TABLE_FUNCTION":
            yield node["function"]["function_name"].lower()
        elif kind == "RECURSIVE_CTE_NODE":
            ctes |= {node["cte_name"].lower()}
        for cte in node.get("cte_map", {}).get("map", ()):
            yield from _walk(cte["value"], ctes)
            ctes |= {cte["key"].lower()}
        yield from _walk([value for key, value in node.items() if key != "cte_map"], ctes)
