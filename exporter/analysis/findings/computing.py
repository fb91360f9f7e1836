"""Findings about the ops themselves, and their memory."""

from exporter.analysis.findings.finding import Finding, Severity
from exporter.base.units import counted, duration, flops, size, whole_percent
from exporter.sql.query import Row

_BY_BOUND = {
    "compute": "Only less arithmetic or a narrower type will make it much faster.",
    "memory": "Move fewer bytes: use narrower types, or larger batches for the same weights.",
}
_FAR_FROM_THE_PEAK = "It leaves most of the device unused. Try larger batches, and sizes that are multiples of 128."


def costliest_op(row: Row) -> Finding:
    places = [*(["in the layer {1}"] if row["layer"] else []), *(["at {2}"] if row["source_line"] else [])]
    sentence = f"{{0}}, {' '.join(places)}," if row["source_line"] else "{0}"
    if row["by_type"] and not row["dominates"] and row["ops_of_type"] > 1:
        of_type = f"The {row['ops_of_type']:,} ops of type {{3}} take {whole_percent(row['type_share'])} of all compute"
        sentence = f"{of_type}. The costliest of them, {sentence.removesuffix(',')},"
    sentence += f" takes {whole_percent(row['compute_share'])} of all compute"
    if row["dominates"] and row["ops"] > 1:
        sentence += f", or {whole_percent(row['line_share'])} with the {counted(row['ops'] - 1, 'other op')} like it"
    sentence += ", and is no matrix product" if row["dominates"] else ""
    sentence += f". That is {duration(row['total_ns'])} in {counted(row['executions'], 'execution')}"
    sentence += f", at {flops(row['flops_per_second'])}/s" if row["flops_per_second"] else ""
    if row["peak_share"]:
        sentence += f". It is bound by {row['bound']}, and reaches {whole_percent(row['peak_share'])} of that peak"
    names = row["op_name"], row["layer"], row["source_line"], row["op_type"]
    evidence = "SELECT op_name, total_ns, layer, source_line, peak_share FROM op_costs WHERE role = 'compute'"
    evidence += " AND on_accelerator" if row["on_accelerator"] else ""
    if row["dominates"]:
        advice = "See whether the model needs it in every step and at this size, or whether a cheaper op would do."
        return Finding(Severity.FAULT, "One op dominates", f"{sentence}.", names, advice, evidence, row["time_share"])
    advice = "Start here to shorten the compute. The view layer_costs shows the whole model."
    if row["peak_share"]:
        advice = _BY_BOUND[row["bound"]] if row["peak_share"] >= 0.5 else _FAR_FROM_THE_PEAK
    return Finding(Severity.NOTE, "Costliest op", f"{sentence}.", names, advice, evidence)


def tensor_cores(row: Row) -> Finding:
    sentence = (
        f"Matrix products and convolutions that leave the tensor cores unused take {whole_percent(row['share'])} of "
        "the time. The costliest is {0}."
    )
    advice = "Turn on mixed precision, and make the sizes of batches, channels and features multiples of 8."
    names, evidence = (row["op_name"],), "FROM kernels WHERE multiplies AND NOT uses_tensor_cores"
    return Finding(Severity.FAULT, "Tensor cores are unused", sentence, names, advice, evidence, row["share"])


def slow_step(row: Row) -> Finding:
    sentence = f"Step {row['step']} took {duration(row['wall_ns'])}, {row['wall_vs_median']:.1f} times the median."
    advice = f"Look at it op by op, with steplake timeline --step {row['step']}."
    return Finding(Severity.NOTE, "Slow step", sentence, (), advice, f"FROM step_causes WHERE step = {row['step']}")


def near_limit(row: Row) -> Finding:
    sentence = f"{{0}} on {{1}} reaches {whole_percent(row['limit_share'])} of its limit of {size(row['limit_bytes'])}."
    advice = "The view peak_contributors lists the ops that hold the peak. Smaller batches or recomputing lower it."
    names = row["allocator"], row["task"]
    return Finding(Severity.FAULT, "Memory near the limit", sentence, names, advice, "peak_memory")


def growth(row: Row) -> Finding:
    sentence = f"{{0}} on {{1}} grows steadily, by {size(row['trend_bytes_per_step'])} a step."
    advice = "Look for tensors that the loop keeps, such as a list of losses, or for ops that it adds to the graph."
    return Finding(Severity.FAULT, "Growing memory", sentence, (row["allocator"], row["task"]), advice, "memory_growth")
