"""Findings about the recording."""

from exporter.analysis.findings.finding import Finding, Severity, as_text
from exporter.analysis.gate.doubts import MINOR_PROBLEMS
from exporter.base.units import counted, listed
from exporter.sql.query import Row


def problem(row: Row) -> Finding:
    message = as_text(row["message"])
    more = f" The view recording_problems has {row['messages'] - 1:,} more like it." if row["messages"] > 1 else ""
    level = Severity.NOTE if row["problem"] in MINOR_PROBLEMS else Severity.DOUBT
    sentence = f"{message[:1].upper()}{message[1:]}.{more}"
    return Finding(level, "Doubtful recording", sentence, (), "", "SELECT problem, message FROM recording_problems")


def no_kernels(row: Row) -> Finding:
    sentence = "The trace has launches on {0} but no kernels, so GPU time is unknown and no figure here includes it."
    advice = "Let the profiler load CUPTI, with the right to use it, and record again."
    return Finding(Severity.DOUBT, "No GPU kernels were recorded", sentence, (row["device"],), advice, "gpu_ops")


def side_steps(row: Row) -> Finding:
    sentence = f"These figures are of the steps named {{0}}, and leave out {counted(row['steps'], 'step')} named {{1}}."
    evidence = "SELECT step_kind, count(*) AS steps, median(wall_ns) AS median_ns FROM step_summary GROUP BY ALL"
    return Finding(
        Severity.NOTE, "Other kinds of step", sentence, (row["main_kind"], listed(row["kinds"])), "", evidence
    )


_NEEDED_FOR = {
    "record_shapes": "FLOPs and MFU",
    "with_stack": "layers and source lines",
    "profile_memory": "memory",
}


def options_off(row: Row) -> Finding:
    sentence = f"The trace tells nothing of {', nor of '.join(_NEEDED_FOR[option] for option in row['options'])}."
    advice = f"For those, record with {listed([f'{option}=True' for option in row['options']])}."
    return Finding(Severity.NOTE, "Not recorded", sentence, (), advice, "SELECT source, options_off FROM traces")
