"""Work out one profile's derived columns and tables from its facts, on export and again on refresh."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace import hlo, problems
from exporter.families.xspace.events import Events, matches
from exporter.families.xspace.executions import find_executions
from exporter.families.xspace.faulty_times import LATE_END, OTHER_CLOCK, find_faults
from exporter.families.xspace.host_time import host_spans, span_rows, unrecorded_ops
from exporter.families.xspace.input_stages import charge_stages, input_waits, wait_rows
from exporter.families.xspace.links import trace_back
from exporter.families.xspace.lookup import all_of, any_of, only
from exporter.families.xspace.own_columns import own_columns
from exporter.families.xspace.steps import assign_steps
from exporter.families.xspace.vocabulary import Name
from exporter.families.xspace.waits import awaited_ns, waits_for_xla
from exporter.families.xspace.windows import Timed, find_windows
from exporter.tables.arrays import from_rows, with_columns


class Related(NamedTuple):
    """What follows from the relations between events."""

    columns: dict[str, pa.Array]  # of xplane_events
    tables: dict[str, pa.Table]
    programs: hlo.Programs
    space: dict[str, Any]


def derive(tables: Mapping[str, pa.Table], rule_version: int) -> dict[str, pa.Table]:
    tables = {**tables, "xplane_events": _by_event_id(tables["xplane_events"])}
    events = Events(tables)
    related = relate(events, tables["xplane_spaces"], rule_version)
    stats = tables["xplane_event_stats"]
    return related.tables | {
        "xplane_events": with_columns(
            tables["xplane_events"], **related.columns, **own_columns(events, related.programs)
        ),
        "xplane_event_stats": with_columns(stats, step=related.columns["step"].take(stats["event_id"])),
    }


def relate(events: Events, spaces: pa.Table, rule_version: int) -> Related:
    executions = find_executions(events)
    links = trace_back(events, executions)
    steps = assign_steps(events, links)
    faults, awaited = find_faults(events), awaited_ns(events, links)
    starts, ends = events.exact_times
    if awaited.null_count < len(awaited):
        ends = pc.add(ends, awaited.fill_null(0))
    timed = Timed(
        only(pc.invert(matches(faults, OTHER_CLOCK)), starts),
        only(pc.invert(matches(faults, f"{OTHER_CLOCK}|{LATE_END}")), ends),
    )
    is_work = pc.and_not(events.is_op, links.for_input)
    is_queued = pc.and_(is_work, any_of(events.on_device, executions.ids.is_valid()))
    windows = find_windows(events, steps, timed, is_queued, executions.ids)
    enclosing_ops = find_enclosing_ops(events)

    (space,) = spaces.select(["run", "trace_id", "errors", "warnings"]).to_pylist()
    programs = hlo.stored_programs(events, space["run"], space["trace_id"])
    is_unrecorded = unrecorded_ops(events)
    found = [
        *problems.reported(space["errors"], space["warnings"]),
        *problems.missing_kernels(events, space["errors"]),
        *problems.eager_ops(is_unrecorded),
        *problems.lost_time(events, timed),
        *problems.impossible_times(events, steps, faults),
        *problems.unclaimed_ops(events, steps, timed, pc.and_(is_work, enclosing_ops.is_null())),
        *problems.unfinished_steps(windows),
        *problems.unreadable_programs(programs.unreadable),
        *problems.invalid_text(events, space["run"]),
    ]
    numbers = pa.array(steps.numbers, pa.int64()).take(steps.of_events)
    is_function = pc.equal(links.functions, events.rows)
    in_function = only(any_of(is_function, pc.and_not(is_work, events.is_launch)), links.functions)
    waits = input_waits(events)
    stages = charge_stages(events, waits)
    spans = host_spans(events, links, steps.is_marker, waits, stages, is_unrecorded)
    columns = {
        "step": numbers,
        "marks_step": steps.is_marker,
        "occurrence": pa.array(steps.occurrences, pa.int32()).take(steps.of_events),
        "depth": only(events.has_place, events.nesting.depths),
        "nested_ps": only(events.has_place, pc.subtract(events.column("duration_ps"), events.nesting.own)),
        "enclosing_op_id": enclosing_ops,
        "awaited_ns": awaited,
        "execution_id": pc.coalesce(executions.ids, in_function),
        "for_input": links.for_input,
        "time_fault": faults,
    }
    tables = {
        "xplane_spaces": with_columns(spaces, rule_version=pa.array([rule_version], pa.int32())),
        "xplane_steps": from_rows(
            "xplane_steps",
            [
                space
                | window._asdict()
                | {"step": steps.numbers[window.step], "occurrence": steps.occurrences[window.step]}
                for window in windows
            ],
        ),
        "xplane_problems": from_rows("xplane_problems", [space | problem._asdict() for problem in found]),
        "xplane_instructions": hlo.all_instructions(programs),
        "xplane_input_waits": wait_rows(stages, numbers, space),
        "xplane_host_spans": span_rows(events, spans.filter(faults.take(spans["event_id"]).is_null()), numbers, space),
    }
    return Related(columns, tables, programs, space)


def _by_event_id(events: pa.Table) -> pa.Table:
    ids = events["event_id"]
    return events if pc.all(pc.less(ids[:-1], ids[1:])).as_py() else events.sort_by("event_id")


def find_enclosing_ops(events: Events) -> pa.Array:
    """Kernels of one stream may overlap, but only the event of a whole CUDA graph holds others."""
    is_graph = pc.and_(events.is_kernel, events.number("cuda_graph_exec_id").is_valid())
    found = events.nearest(pc.or_(pc.and_not(events.is_op, events.is_kernel), is_graph))
    ends = pc.add(events.column("offset_ps"), events.column("duration_ps"))
    return only(
        all_of(
            any_of(events.is_op, waits_for_xla(events), events.named(Name.XLA_COMPILER)),
            pc.less_equal(ends, ends.take(found)),
        ),
        found,
    )
