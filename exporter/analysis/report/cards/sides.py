"""A run's ops, each summed over devices of one kind, and grouped into sides: accelerator, host and input."""

from dataclasses import dataclass

from exporter.analysis.one_run import RunViews
from exporter.analysis.report.parts.bars import exact
from exporter.base.units import counted, flops, whole_percent
from exporter.sql.query import Row

_KEY = "op_name, op_type, module, program_id, role, on_accelerator"
_FACTS = "'^(layer|source_line|framework_name|shape|bound|flops|hbm_bytes|flops_per_second|peak_share)$'"
_SAME_OP = " AND ".join(f"costs.{key} IS NOT DISTINCT FROM medians.{key}" for key in _KEY.split(", "))
_OPS = f"""
    WITH costs AS (
        SELECT
            {_KEY}, sum(total_ns) AS total_ns, sum(executions) AS executions,
            CASE WHEN count(DISTINCT COLUMNS({_FACTS})) = 1 THEN any_value(COLUMNS({_FACTS})) END
        FROM op_costs GROUP BY {_KEY}
    ),
    medians AS (
        SELECT {_KEY}, avg(median_ns) FILTER (steps > 0) AS median_ns, count(*) AS devices
        FROM (SELECT *, _is_accelerator(device) AS on_accelerator FROM top_ops) GROUP BY ALL
    )
    SELECT
        costs.*, median_ns, devices,
        costs.module || CASE
            WHEN count(DISTINCT costs.program_id) OVER (PARTITION BY costs.module) < 2 THEN ''
            ELSE coalesce(' #' || dense_rank() OVER (PARTITION BY costs.module ORDER BY costs.program_id), '')
        END AS program,
        CASE
            WHEN costs.on_accelerator THEN 'device'
            WHEN costs.role = 'input' THEN 'input'
            ELSE 'host'
        END AS side,
        total_ns / nullif(sum(total_ns) OVER (PARTITION BY side), 0) AS share
    FROM costs JOIN medians ON {_SAME_OP}
    ORDER BY total_ns DESC, costs.op_name, costs.module, costs.program_id"""


@dataclass(frozen=True)
class Side:
    """The ops of the accelerators, the host or the input. Sides never share a scale, since one waits for another."""

    name: str
    ops: list[Row]
    where: str

    @property
    def total_ns(self) -> int:
        return sum(op["total_ns"] or 0 for op in self.ops)

    @property
    def measure(self) -> str:
        return f"Time in the whole recording, summed over {self.where}"


def sides_of(views: RunViews) -> list[Side]:
    """Return the sides that have ops, beginning with the side that computes the model."""
    ops = views.rows(_OPS)
    kinds = views.rows("SELECT DISTINCT regexp_extract(device, '([GT]PU):[^/]*$', 1) AS kind FROM top_ops ORDER BY 1")
    devices = " and ".join(f"{row['kind']}s" for row in kinds if row["kind"]) or "accelerators"
    places = {"device": f"the {devices}", "host": "the CPU's threads", "input": "the threads that make or await input"}
    found = [Side(name, [op for op in ops if op["side"] == name], where) for name, where in places.items()]
    return [side for side in found if side.ops]


def op_tip(op: Row) -> list[str | None]:
    executions = counted(op["executions"] or 0, "execution")
    return [
        op["op_name"],
        op["framework_name"] if op["framework_name"] != op["op_name"] else None,
        op["shape"],
        f"{exact(op['total_ns'])} in {executions} on {counted(op['devices'], 'device')}",
        op["median_ns"] and f"{exact(op['median_ns'])} in a step on one device",
        op["module"] and op["module"] + (f", program {op['program_id']}" if op["program_id"] is not None else ""),
        op["flops_per_second"] and f"{flops(op['flops_per_second'])}/s",
        op["peak_share"] and f"{whole_percent(op['peak_share'])} of the {op['bound']} peak",
    ]
