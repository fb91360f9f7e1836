"""Step statistics: what a TensorFlow Session records about one step."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from exporter.families.definition import ConvertingFamily, Fingerprint, Hints, Interpreted
from exporter.families.inputs import FileRules, LookAlike, Shape
from exporter.families.message import Message
from exporter.families.step_stats.kinds import KINDS, has_graph
from exporter.families.step_stats.timeline import OTHER_TRACES, TIMELINE

if TYPE_CHECKING:
    import pyarrow as pa

    from exporter.tables.builder import Builder


class StepStatsFamily(ConvertingFamily):
    name = "step_stats"
    root = "StepStats"
    kinds = (*KINDS, TIMELINE)
    hashed = {
        "StepStats": {1},
        "DeviceStepStats": {1, 2, 3},
        "NodeExecStats": range(1, 18),
        "AllocatorMemoryUsed": range(1, 7),
        "AllocationRecord": {1, 2},
        "NodeOutput": {1, 3},
        "MemoryStats": range(1, 7),
        "AllocationDescription": range(1, 7),
        "TensorDescription": {1, 2, 4},
        "TensorShapeProto": {2, 3},
        "TensorShapeProto.Dim": {1, 2},
    }
    has_step = True
    path_to_timings = (1, 2)
    hints = Hints(
        how_to_record=(
            "TensorFlow fills in timings only for Session.run with RunOptions(trace_level=FULL_TRACE). With "
            "TensorFlow 2, Keras or JAX, record a profile instead: use tf.profiler.experimental.Profile, "
            "TensorBoard(profile_batch=...) or jax.profiler.trace"
        )
    )
    files = FileRules(
        names=r"tfevents|run_?meta|step_?stats|^step[_-]?\d+\.pb$",
        look_alikes=(
            LookAlike("a graph (GraphDef)", Shape("GraphDef", has_graph), first_keys=("node",)),
            LookAlike("a tfprof profile", Shape("tfprof.ProfileProto", lambda found: found.has("nodes.value.name"))),
            *OTHER_TRACES,
        ),
    )
    converted_table = "timelines"
    interprets = "node_execs", "timelines"
    fingerprint_source = "node_execs", ("trace_id", "raw_device", "all_start_micros")

    def provide(self, builder: "Builder", messages: Sequence[Message]) -> None:
        from exporter.families.step_stats import columns, converted

        columns.provide(builder)
        if any(message.is_converted for message in messages):
            converted.provide_unknowns(builder, messages)

    def converted_rows(self, run: str, messages: Mapping[int, Message]) -> "pa.Table":
        from exporter.families.step_stats import converted

        return converted.rows(run, messages)

    def fingerprints(self, rows: "pa.Table") -> dict[int, Fingerprint]:
        from exporter.families.step_stats import converted

        return converted.fingerprints(rows)

    def interpret(self, tables: Mapping[str, "pa.Table"], gathered: Any = None, threads: int = 1) -> Interpreted:
        from exporter.families.step_stats.interpret import interpret

        return interpret(tables["node_execs"], tables["timelines"])


FAMILY = StepStatsFamily()
