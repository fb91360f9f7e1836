"""Findings about time in which the devices did not compute."""

import re

from exporter.analysis.findings.finding import Finding, Severity
from exporter.base.units import counted, duration, listed, whole_percent
from exporter.sql.query import Row

_GRAIN_ADVICE = (
    "Make that stage cheaper, or give it more threads or processes: in Grain, with num_threads in ReadOptions or "
    "with mp_prefetch()."
)


def _rows_of(cause: str, is_between: bool = False) -> str:
    return f"FROM {'between_steps' if is_between else 'step_causes'} WHERE cause = '{cause}' ORDER BY duration_ns DESC"


def _steps(preposition: str, steps: list[int] | None) -> str:
    return f"{preposition} step{'s' if len(steps) > 1 else ''} {listed(steps)}" if steps else ""


def compiling(row: Row) -> Finding:
    places = [_steps("in", row["in_steps"]), _steps("after", row["after_steps"])]
    if len(row["in_steps"] or ()) == row["steps"] > 2:
        places = ["in every step"]
    if row["before_steps"] and row["steps"]:
        places.insert(0, "before the first step")
    when = ", and ".join(filter(None, places))
    sentence = f"Tracing and compiling take {whole_percent(row['share'])} of the time{', ' if when else ''}{when}."
    sentence += f" The longest is {duration(row['longest_ns'])}, for {{0}}."
    if (row["times"] or 0) > 1:
        sentence = f"{sentence[:-1]}, which is compiled {row['times']:,} times."
    if changed := _changed_shapes(row["shapes"] or []):
        sentence += " Its input shapes change: {1}."
    advice = "If this is warm-up, start the profiler later. " if row["may_be_warm_up"] else ""
    advice += (
        "A function is compiled again for each new input shape or type, and for each new "
        f"{'static argument' if row['is_jax'] else 'Python value'}. Pad batches to one shape, and pass values that "
        "change as arrays."
    )
    if row["is_jax"] and not changed:
        advice += " JAX names what changed with jax_explain_cache_misses."
    return Finding(
        Severity.FAULT, "Compiling", sentence, (row["detail"], changed), advice, "compilations", row["share"]
    )


def _changed_shapes(programs: list[str]) -> str:
    """Return the shapes of the first argument that differs between a function's programs."""
    for shapes in zip(*(program.split(", ") for program in programs), strict=False):
        if len(distinct := [*dict.fromkeys(shapes)]) > 1:
            return listed(distinct, 6)
    return ""


def input_bound(row: Row) -> Finding:
    sentence, where = f"The devices wait for input for {whole_percent(row['share'])} of the time", row["detail"]
    if where and row["stage"] and not where.startswith("__next__"):
        sentence += ". The slow stage is {0}."
        advice, evidence = _stage_advice(where, row), "input_stages"
    else:
        sentence += ", mostly in {0}." if where else "."
        advice = "Prepare batches ahead, on other threads or processes, so that one is ready when a step begins."
        evidence = _rows_of("input", row["is_between"])
    return Finding(Severity.FAULT, "Waiting for input", sentence, (where,), advice, evidence, row["share"])


def _stage_advice(stage: str, row: Row) -> str:
    """Return advice for a slow input stage, omitting what the profile shows is already done."""
    path, parallelism = row["stage"]["stage"], row["stage"]["parallelism"]
    if not path.startswith("Iterator::"):
        return _GRAIN_ADVICE
    if re.search(r"(Prefetch(::Generator)?|Root|Model)\)?$", stage):
        return (
            "That stage only hands elements on, so the profile lacks the work behind the wait, or the host was short "
            "of CPU. Record more steps."
        )
    if stage.endswith(("Generator", "Generator)")):
        return "That is your Python generator or PyDataset. Make it cheaper, or give a PyDataset more workers."
    if row["stage"]["autotuned"]:
        chosen = "" if parallelism is None else f", and chose {parallelism:,}"
        first = f"AUTOTUNE already sets that stage's parallelism{chosen}. Give the host more cores"
    elif parallelism is not None:
        first = f"That stage's parallelism is fixed at {parallelism:,}. Give it num_parallel_calls=tf.data.AUTOTUNE"
    else:
        first = "Give that stage num_parallel_calls=tf.data.AUTOTUNE"
    advice = f"{first}, or replace any Python in it by TensorFlow ops."
    if not row["has_cache"]:
        advice += " If its output is the same in each epoch, cache() it."
    return advice if row["has_prefetch"] else f"{advice} End the pipeline with prefetch()."


def host(row: Row) -> Finding:
    share, mean, where = whole_percent(row["share"]), duration(row["mean_ns"]), row["detail"]
    is_eager = row["is_eager"] and not row["is_stall"] and not row["is_between"]
    if row["is_stall"]:
        title = "The host stalls"
        when = _steps("after" if row["is_between"] else "in", row["steps"])
        each = " each time" if len(row["steps"]) > 1 else ""
        sentence = (
            f"The devices wait for {'{0}' if where else 'the host'} {when}: {mean}{each}, and {share} of the time."
        )
    else:
        title = "Idle between steps" if row["is_between"] else "Waiting for the host"
        each = f", {mean} {'between steps' if row['is_between'] else 'a step'}" if row["steps"] else ""
        sentence = f"The devices wait for the host for {share} of the time{each}."
        where = where if where and row["detail_share"] >= row["share"] / 4 else None
        if is_eager:
            sentence += " The host dispatches the ops one by one."
        elif where:
            sentence += f" {{0}} accounts for {whole_percent(row['detail_share'] / row['share'])} of that."
    advice = "Compile the whole step, with jax.jit or tf.function." if is_eager else _host_advice(row, where)
    return Finding(Severity.FAULT, title, sentence, (where,), advice, _rows_of("host", row["is_between"]), row["share"])


def _host_advice(row: Row, where: str | None) -> str:
    if not where:
        return (
            "The profile does not name that work. Wrap the loop's Python, such as its callbacks, in "
            'tf.profiler.experimental.Trace("name") or jax.profiler.TraceAnnotation("name"), and record again.'
        )
    if row["is_stall"] or row["is_python"] or row["is_between"]:
        advice = "Do that work less often or on another thread, or dispatch the next step before it."
        return advice if row["is_stall"] else f"If it makes the batches, prepare them ahead. {advice}"
    return (
        "Give each call more work, by larger batches or several steps in one compiled function, and fetch no results "
        "inside the loop."
    )


def communication(row: Row) -> Finding:
    share = whole_percent(row["share"])
    if row["cause"] == "collective":
        title, evidence = "Communication is not hidden", "collectives"
        sentence = f"Collectives that no compute hides take {share} of the time, above all {{0}}."
        advice = (
            "This includes waiting for slower devices, so rule out a straggler first. Then send less, with 16-bit "
            "gradients or another sharding, or compute more for each exchange, with larger batches."
        )
    elif row["offload_share"]:
        title, evidence = (
            "Waiting for host offload",
            "SELECT op_name, total_ns, share, executions, bytes_accessed FROM op_costs WHERE role = 'copy'",
        )
        sentence = f"{whole_percent(row['offload_share'])} of op time waits for host offload."
        sentence += f" With the time in which no op runs counted too, that is {share} of the time."
        advice = "Offload less or recompute instead, or leave more compute between the start of a copy and its use."
    elif row["core_share"]:
        title, evidence = "Copies are not hidden", "FROM top_ops WHERE role = 'copy'"
        sentence = f"The cores wait for copies within their chips for {share} of the time, above all in {{0}}."
        advice = "Move fewer bytes: use narrower types, or larger batches for the same weights."
    else:
        title, evidence = "Copies are not hidden", "FROM transfers ORDER BY duration_ns DESC"
        sentence = f"Copies that no compute hides take {share} of the time, above all {{0}}."
        advice = "Keep tensors on the device that uses them, send smaller types, or copy a batch one step ahead."
    return Finding(Severity.FAULT, title, sentence, (row["detail"],), advice, evidence, row["share"])


def handed_over(row: Row) -> Finding:
    worker = "a SparseCore" if row["for_sparse_core"] else "asynchronous work"
    sentence = (
        f"The TensorCores wait for {worker} for {whole_percent(row['share'])} of their steps, above all in {{0}}."
    )
    advice = "Make that work cheaper, or leave more compute between its start and the use of its result."
    evidence = "FROM top_ops WHERE role = 'wait' OR contains(device, ' SparseCore')"
    return Finding(Severity.FAULT, f"Waiting for {worker}", sentence, (row["op_name"],), advice, evidence, row["share"])


def straggler(row: Row) -> Finding:
    sentence = (
        f"{{0}} works {row['slowdown']:.1f} times as long as its peers, {duration(row['excess_ns'])} more a step, "
        f"and is the slowest in {row['slowest_in']} of {counted(row['steps'], 'step')}."
    )
    advice = "Compare its rows of top_ops with a peer's: more calls mean uneven work, slower ones a slower machine."
    return Finding(Severity.FAULT, "Straggler", sentence, (row["task"],), advice, "stragglers", row["share"])


def idle_device(row: Row) -> Finding:
    sentence = (
        f"{{0}} computes for {whole_percent(row['utilization'])} of a typical step, where the busiest device "
        f"does for {whole_percent(row['busiest'])}."
    )
    advice = "Spread the work more evenly, or run without that device."
    return Finding(Severity.NOTE, "Idle device", sentence, (row["device"],), advice, "device_utilization")


def limiting_node(row: Row) -> Finding:
    sentence = (
        f"Node {row['node_id']}, {{0}}, limits the input pipeline: it costs {duration(row['cost_ns'])} "
        f"for each element of output, at a parallelism of {row['parallelism']:g}."
    )
    sentence += " AUTOTUNE may not go higher." if row["at_limit"] else ""
    remedy = "give the host more cores, make it cheaper" if row["at_limit"] else "raise its parallelism"
    advice = f"If the steps wait for input, {remedy} or cache() its output."
    evidence = "FROM tfdata_bottlenecks ORDER BY step DESC, rank"
    return Finding(Severity.NOTE, "Limiting input stage", sentence, (row["name"],), advice, evidence)
