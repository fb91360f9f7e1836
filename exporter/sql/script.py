"""SQL that defines the tables and views, for a connection and for the lake's views.sql."""

from collections.abc import Iterable, Iterator
from functools import cache

from exporter.lake.layout import EMPTY_FILE, FORMAT_VERSION, LOG_LISTING, VIEWS_OPENING
from exporter.sql import catalog
from exporter.tables import declarations

_PREAMBLE = (
    VIEWS_OPENING
    + r""", for a stock DuckDB shell (1.5 or later):
--
--     cd LAKE && duckdb -init views.sql
--     SET VARIABLE lake = 's3://bucket/lake';   -- or from anywhere: set this, then run this file
--
-- It binds the files that the log has committed at this moment. Exports rewrite this file.
SET parquet_metadata_cache = true;
SET VARIABLE steplake_lake = rtrim(coalesce(getvariable('lake'), '.'), '/') || '/';
-- DuckDB opens a path that has a backslash, but cannot expand a pattern in it. Such a lake keeps a list of its log.
SET VARIABLE steplake_is_listed = contains(getvariable('steplake_lake'), '\')
    AND NOT regexp_matches(getvariable('steplake_lake'), '^([A-Za-z]:|\\\\)');
SET VARIABLE steplake_root = CASE
    WHEN getvariable('steplake_is_listed') THEN getvariable('steplake_lake')
    ELSE regexp_replace(getvariable('steplake_lake'), '([\[*?])', '[\1]', 'g')
END;
SET VARIABLE steplake_log = (
    SELECT CASE
        WHEN NOT getvariable('steplake_is_listed') THEN [getvariable('steplake_root') || '_log/*/*.json']
        ELSE list_transform(string_split(any_value(content), ' '), lambda path: getvariable('steplake_root') || path)
    END
    FROM read_text(getvariable('steplake_root') || 'LOG_LISTING')
);

SET VARIABLE steplake_state = (
    WITH copies AS (
        SELECT
            regexp_extract(filename, '([a-z0-9-]+)[/\\][^/\\]*$', 1) AS run_key,
            regexp_extract(filename, '[/\\](\d+)[^/\\]*$', 1)::BIGINT AS number,
            ends_with(filename, '.checkpoint.json') AS is_checkpoint,
            try(decode(content)::JSON) AS content
        FROM read_blob(coalesce(getvariable('steplake_log'), [getvariable('steplake_root') || '_lake.json']))
        WHERE regexp_matches(filename, '[/\\]\d{8,}(\.[0-9a-f]{12})?(\.checkpoint)?\.json$')
    ),
    log AS (
        SELECT
            run_key, number, is_checkpoint, any_value(content) AS content,
            count(DISTINCT (content -> ['run', 'remove', 'labels'], content -> '$.add[*].path'))
                FILTER (content IS NOT NULL) AS versions
        FROM copies
        GROUP BY ALL
    ),
    current AS (
        SELECT *, coalesce(max(number) FILTER (is_checkpoint) OVER (PARTITION BY run_key), 0) AS checkpoint
        FROM log
        QUALIFY CASE WHEN is_checkpoint THEN number = checkpoint ELSE number > checkpoint END
    ),
    gaps AS (
        SELECT run_key FROM current GROUP BY run_key
        HAVING max(number - checkpoint) <> count(*) FILTER (NOT is_checkpoint) OR bool_or(versions <> 1)
    ),
    live AS (
        SELECT file ->> 'path' AS path, coalesce((file ->> 'rule')::INTEGER, 0) AS rule
        FROM (SELECT unnest(json_extract(content, '$.add[*]')) AS file FROM current)
        WHERE path NOT IN (SELECT unnest(json_extract_string(content, '$.remove[*]')) FROM current)
    ),
    labels AS (
        SELECT run, pair.key AS key, arg_max(pair.value, number) AS value
        FROM (
            SELECT content ->> 'run' AS run, number,
                unnest(map_entries((content -> 'labels')::MAP(VARCHAR, VARCHAR))) AS pair
            FROM current
        )
        GROUP BY ALL
    )
    SELECT CASE
        WHEN NOT EXISTS (
            FROM read_text(getvariable('steplake_root') || '_lake.json')
            WHERE (content ->> 'format_version')::INTEGER <= FORMAT_VERSION
        )
            THEN error('no lake of this format here: run this in the lake''s folder, or SET VARIABLE lake first')
        WHEN getvariable('steplake_log') IS NULL
            THEN error('DuckDB cannot list a path with a backslash: run this in the lake''s folder, or compact it once')
        WHEN EXISTS (FROM gaps) THEN error('the log is not whole: run this file again, then try steplake repair')
        WHEN bool_or(starts_with(path, 'traces/') AND rule < RULE_VERSION)
            THEN error('some runs are from an older release: run steplake refresh')
        ELSE {
            files: coalesce(list(DISTINCT path ORDER BY path), []),
            labels: (SELECT to_json(coalesce(list(labels), [])) FROM labels WHERE value <> '')
        }
    END
    FROM live
);
SET VARIABLE steplake_files = getvariable('steplake_state')['files'];
""".replace("FORMAT_VERSION", str(FORMAT_VERSION))
    .replace("RULE_VERSION", str(declarations.RULE_VERSION))
    .replace("LOG_LISTING", LOG_LISTING)
)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def literals(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"


def read_parquet(files: str, options: str = "") -> str:
    # Without this a lake stored under run=7/ would have its real `run` overwritten.
    return f"SELECT * FROM read_parquet({files}, hive_partitioning = false{options})"


def table_statement(table: declarations.Table, scans: list[str], condition: str = "true", name: str = "") -> str:
    """Define a table over some scans, under its own name or `name`. Columns that older files lack read as NULL."""
    return catalog.union_statement(
        name or table.name, {c.name: catalog.ColumnType(c.sql_type) for c in table.columns}, scans, condition
    )


def insert_labels(as_json: str) -> str:
    """Return the SQL that fills `_labels` from an expression that gives its rows as a JSON list."""
    row = '{"run": "VARCHAR", "key": "VARCHAR", "value": "VARCHAR"}'
    return f"INSERT INTO _labels SELECT unnest(from_json({as_json}, '[{row}]'), recursive := true);"


def comments(name: str) -> Iterator[str]:
    if name not in catalog.public_names():
        return
    headings, columns = catalog.describe(name)
    about = literal(" ".join(headings.values()))
    if name in catalog.views() and catalog.views()[name].is_macro:
        yield f"COMMENT ON MACRO TABLE {name} IS {about};"
        return
    yield f"COMMENT ON VIEW {name} IS {about};"
    for column, doc in columns.items():
        yield f'COMMENT ON COLUMN {name}."{column}" IS {literal(doc)};'


def _files_statement(table: declarations.Table) -> str:
    """Return SQL that lists a table's files. It fails on unknown columns, since a damaged name would read as NULL."""
    names = literals([*(column.name for column in table.columns), "element"])
    return f"""SET VARIABLE steplake_unchecked = (
    SELECT list(getvariable('steplake_root') || path ORDER BY path)
    FROM unnest(getvariable('steplake_files') || ['{EMPTY_FILE}']) AS files (path)
    WHERE starts_with(path, '{table.name}/') OR path = '{EMPTY_FILE}'
);
SET VARIABLE steplake_{table.name} = (
    SELECT CASE
        WHEN count(*) = 0 THEN getvariable('steplake_unchecked')
        ELSE error(min(file_name) || ' is damaged; run steplake repair')
    END
    FROM parquet_schema(getvariable('steplake_unchecked'))
    WHERE type IS NOT NULL AND NOT list_contains({names}, name)
);"""


@cache
def views_script() -> str:
    statements = [_PREAMBLE, catalog.prelude(), insert_labels("getvariable('steplake_state')['labels']")]
    for name in catalog.with_dependencies(catalog.public_names(), catalog.views()):
        if name in catalog.views():
            statements.append(catalog.views()[name].statement)
        else:
            statements.append(_files_statement(declarations.table(name)))
            scan = read_parquet(f"getvariable('steplake_{name}')", ", union_by_name = true")
            statements.append(table_statement(declarations.table(name), [scan]))
        statements.append("\n".join(comments(name)))
    return "\n\n".join(filter(None, statements)) + "\n"
