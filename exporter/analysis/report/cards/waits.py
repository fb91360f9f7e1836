"""Cards for what the devices wait for: communication, copies and input."""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from exporter.analysis.one_run import RunViews
from exporter.analysis.report.parts.bars import Bar, bars, exact, some_of
from exporter.analysis.report.parts.colors import BLUE, GREEN, ORANGE, PALE, PURPLE
from exporter.analysis.report.parts.markup import card
from exporter.base.units import counted, duration, in_natural_order, listed, size, whole_percent
from exporter.sql.query import Row

_MOST_BARS, _MOST_NODES = 8, 16
_COPIES: dict[str | None, str] = {
    "HtoD": "Host to device",
    "DtoH": "Device to host",
    "DtoD": "Device to device",
    "PtoP": "Peer to peer",
    "RecvTensor": "Between tasks, with the wait for the sender",
    "async": "Asynchronous copies",
    None: "Other copies",
}


def collectives(views: RunViews, extent: str) -> Iterator[Element]:
    rows = views.rows(
        f"""SELECT
            coalesce(kind, 'other') AS kind, count(*) AS executions, sum(duration_ns) AS total_ns,
            sum(exposed_ns) AS exposed_ns, sum(duration_ns - exposed_ns) AS hidden_ns,
            arg_max(op_name, exposed_ns) AS worst, count(*) OVER () AS listed
        FROM collectives GROUP BY 1 HAVING sum(duration_ns) > 0 ORDER BY 4 DESC, 1 LIMIT {_MOST_BARS}"""
    )
    if rows:
        caption = (
            f"The exposed time of the collectives {extent}, and their whole time, summed over devices. No compute "
            "hides the exposed part, which includes waiting for slower devices." + some_of(rows, "kinds")
        )
        colors = {"exposed": PURPLE, "hidden by compute": PALE}
        yield card("collectives", "Communication", caption, bars(list(map(_collective_bar, rows)), colors))


def _collective_bar(row: Row) -> Bar:
    figure = duration(row["total_ns"])
    if row["exposed_ns"] is not None:
        figure = f"{duration(row['exposed_ns'])} of {figure}"
    tip = [
        f"{exact(row['exposed_ns'])} exposed, of {exact(row['total_ns'])}",
        row["worst"] and f"Longest in {row['worst']}",
    ]
    parts = {"exposed": row["exposed_ns"], "hidden by compute": row["hidden_ns"]}
    return Bar(row["kind"], figure, parts, tip, counted(row["executions"], "execution"))


def copies(views: RunViews, extent: str) -> Iterator[Element]:
    rows = views.rows(
        f"""SELECT
            kind, count(*) AS copies, list(DISTINCT device ORDER BY device) AS devices,
            sum(duration_ns) AS total_ns, arg_max(op_name, duration_ns) AS worst,
            CASE WHEN count(size_bytes) = count(*) THEN sum(size_bytes) END AS size_bytes
        FROM transfers GROUP BY kind HAVING total_ns > 0 ORDER BY total_ns DESC, kind LIMIT {_MOST_BARS}"""
    )
    shown = [
        Bar(
            _COPIES.get(row["kind"], str(row["kind"])),
            duration(row["total_ns"]),
            {"copying": row["total_ns"]},
            [
                exact(row["total_ns"]),
                row["size_bytes"] and exact(row["size_bytes"], "bytes"),
                row["worst"] and f"Longest in {row['worst']}",
            ],
            f"{counted(row['copies'], 'transfer')} recorded on {_which(row['devices'])}"
            + (f", {size(row['size_bytes'])}" if row["size_bytes"] else ""),
        )
        for row in rows
    ]
    if shown:
        caption = f"The recorded transfers {extent}, summed even where they overlap one another or compute hides them."
        recorded = {device for row in rows for device in row["devices"]}
        working = views.rows("SELECT DISTINCT device FROM step_breakdown WHERE _is_accelerator(device)")
        if others := sorted({row["device"] for row in working} - recorded, key=in_natural_order):
            caption += f" The recording has none for {listed(others)}."
        yield card("copies", "Transfers", caption, bars(shown, {"copying": GREEN}))


def _which(devices: list[str]) -> str:
    return listed(devices) if len(devices) <= 2 else counted(len(devices), "device")


def input_stages(views: RunViews) -> Iterator[Element]:
    rows = views.rows(
        f"SELECT *, count(*) OVER () AS listed FROM input_stages WHERE wait_ns > 0 ORDER BY rank LIMIT {_MOST_BARS}"
    )
    shown = [
        Bar(
            row["label"] or row["stage"].rpartition("::")[2],
            f"{duration(row['wait_ns'])} · {whole_percent(row['share'])}",
            {"waiting": row["wait_ns"]},
            [row["stage"], exact(row["wait_ns"]), _stage_setting(row)],
            row["stage"] if row["label"] or row["stage"].count("::") > 1 else None,
        )
        for row in rows
    ]
    if shown:
        caption = (
            "How long the program waited for each stage in the whole recording. A wait costs nothing while "
            "the device has work queued." + some_of(rows, "stages")
        )
        yield card("input", "Input stages", caption, bars(shown, {"waiting": ORANGE}))


def _stage_setting(row: Row) -> str | None:
    settings = [f"{name} {row[name]:,}" for name in ("parallelism", "buffer_size") if row[name] is not None]
    return f"{'AUTOTUNE chose' if row['autotuned'] else 'Fixed at'} {', '.join(settings)}" if settings else None


def pipeline(views: RunViews) -> Iterator[Element]:
    nodes = views.rows(
        f"""FROM (
            SELECT *, count(*) OVER (PARTITION BY trace_id) AS listed FROM tfdata_bottlenecks WHERE rank IS NOT NULL
            QUALIFY dense_rank() OVER (ORDER BY step DESC, trace_id) = 1 ORDER BY rank LIMIT {_MOST_NODES}
        ) ORDER BY depth, node_id"""
    )
    if not nodes:
        return
    settings = defaultdict(list)
    for row in views.rows("FROM tfdata_autotune WHERE trace_id = $id", id=nodes[0]["trace_id"]):
        if row["value"] is not None and (row["tunable"] or row["parameter"] in ("parallelism", "buffer_size")):
            settings[row["node_id"]].append(_setting(row))
    shown = [
        Bar(
            f"{node['name']} (node {node['node_id']})",
            duration(node["cost_ns"] or 0),
            {"the bottleneck" if node["rank"] == 1 else "other stages": node["cost_ns"]},
            [
                node["path"],
                f"{exact(node['cost_ns'])} per element of output",
                f"{exact(node['self_ns'])} per element of its own",
            ],
            "; ".join(settings[node["node_id"]]),
        )
        for node in nodes
    ]
    when = "" if nodes[0]["step"] is None else f" at step {nodes[0]['step']}"
    caption = (
        f"Each stage's own time per element of output{when}, divided by its parallelism. The consumer comes first."
        + some_of(nodes, "stages")
    )
    colors = {"the bottleneck": ORANGE, "other stages": BLUE}
    yield card("pipeline", "Input pipeline", caption, bars(shown, colors))


def _setting(row: Row) -> str:
    setting = f"{row['parameter']} {row['value']:,g}"
    if not row["tunable"]:
        return f"{setting}, fixed"
    if row["at_limit"]:
        return f"AUTOTUNE chose {setting}, which is its limit"
    return f"AUTOTUNE chose {setting}, below its limit" + (
        f" of {row['max'] or 0:,g}" if 0 < (row["max"] or 0) < 1e6 else ""
    )
