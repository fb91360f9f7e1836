"""Apply the rules to one profile, of any size.

1. Gather. `gather.py` keeps each event's times, the few stats that link it to others, and its kind.
2. Interpret. Python classifies the kinds, which are few, and compiled loops apply the results to the events: nesting,
   links, steps, waits and then ops.
3. Write. The event tables are written with their step and nesting columns, along with the derived tables.

A profile over 4 MiB is never decoded whole. `protobuf/decode/pieces.py` reads its outline (everything but the events)
and cuts the events into pieces of 3 MiB. All workers decode the pieces to gather, and again to write. The rules see the
same columns wherever the cuts fall. A continuous profile arrives already split (`protobuf/split.py`).
"""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from exporter.families.definition import Interpreted, TraceFacts
from exporter.families.xspace import problems
from exporter.families.xspace.converted import fingerprint
from exporter.families.xspace.device_clock import follow_the_ops
from exporter.families.xspace.event_tables import EventTables
from exporter.families.xspace.events import Events
from exporter.families.xspace.executions import find_executions
from exporter.families.xspace.faulty_times import correct_times, find_faults
from exporter.families.xspace.gather import MENDED, Gathered
from exporter.families.xspace.host_time import host_spans, unrecorded_ops
from exporter.families.xspace.input_stages import charge_stages, input_waits
from exporter.families.xspace.links import trace_back
from exporter.families.xspace.lookup import fill
from exporter.families.xspace.op_facts import OpFacts
from exporter.families.xspace.op_names import describe_ops
from exporter.families.xspace.outline import Outline
from exporter.families.xspace.pairing import is_in_doubt
from exporter.families.xspace.programs import program_runs
from exporter.families.xspace.steps import assign_steps
from exporter.families.xspace.vocabulary import Name
from exporter.families.xspace.waits import awaited_ns
from exporter.families.xspace.windows import find_windows
from exporter.families.xspace.work import Related, find_work
from exporter.tables.columns import ints_of, lacking
from exporter.timings.tables import Tables, timing_tables


def interpret(tables: Mapping[str, pa.Table], gathered: Gathered, threads: int) -> Interpreted:
    outline = Outline(tables)
    events = Events(gathered, outline, threads)
    first_events = fingerprint(events)
    kinds, executions = events.kinds, find_executions(events)
    links = trace_back(events, executions)
    steps = assign_steps(events, links)
    follow_the_ops(events)
    faults, awaited = find_faults(events), awaited_ns(events, links)
    waits, unrecorded = input_waits(events), unrecorded_ops(events)
    stages = charge_stages(events, waits)
    spans = host_spans(events, links, waits, stages, unrecorded, faults)

    events.forget_relations()
    correct_times(faults, awaited, events.exact_starts, events.exact_lengths)
    work = lacking(events.rows(kinds.is_op & ~kinds.is_unread), links.for_input)
    windows = find_windows(events, steps, links.for_input, executions.ids)
    facts = OpFacts(outline, kinds)
    found = [
        *problems.reported(outline.errors, outline.warnings),
        *problems.missing_kernels(events),
        *problems.unread_devices(events),
        *problems.missing_ops(events),
        *problems.eager_ops(events.rows(unrecorded)),
        *problems.lost_time(events),
        *problems.impossible_times(events, steps, faults),
        *problems.unclaimed_ops(events, steps, work, faults),
        *problems.unfinished_steps(windows),
        *problems.unsure_calls(bool(steps.names) and is_in_doubt(events, executions)),
        *problems.unreadable_programs(facts.programs.unreadable),
        *problems.invalid_text([*outline.texts_with(MENDED), *gathered.mended], outline.run),
    ]

    # An op outside any XLA program's execution may belong to a tf.function call.
    calls = events.rows(kinds.has("tf_function_call"))
    if len(calls):
        fill(
            executions.ids, lacking(work, events.flagged(events.rows(kinds.is_launch))), links.functions, events.itself
        )
        fill(
            executions.ids, ints_of(row for row in calls if links.functions[row] == row), links.functions, events.itself
        )
    related = Related(steps.of_events, executions.ids, links.for_input, awaited)
    of_events = EventTables(events, steps, faults, facts)

    def derived() -> Iterator[Tables]:
        if stored := facts.programs.tables:
            yield {name: pa.concat_tables(tables[name] for tables in stored) for name in stored[0]}
        yield from of_events.tables(windows, spans, stages)
        timed = find_work(events, describe_ops(kinds, outline, facts), related, windows, spans, found)
        yield {"program_runs": program_runs(events, related, timed)}
        yield from timing_tables(timed)

    return Interpreted(
        {
            outline.trace_id: TraceFacts(
                outline.host, outline.start_ns, outline.end_ns, bool(kinds.named(Name.ALLOCATION)), first_events
            )
        },
        [problem._asdict() | {"trace_id": outline.trace_id} for problem in found],
        derived(),
        {number for number, _ in steps.names},
        of_events.complete,
    )
