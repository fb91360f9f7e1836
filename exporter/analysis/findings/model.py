"""Findings about the model: recomputation, layout copies and compiled memory."""

from exporter.analysis.findings.finding import Finding, Severity
from exporter.base.units import counted, flops, size, whole_percent
from exporter.sql.query import Row


def recomputation(row: Row) -> Finding:
    sentence = f"Computing the forward pass again takes {whole_percent(row['share'])} of the time"
    if row["added_flops"] and row["model_flops"]:
        sentence += f", and adds {flops(row['added_flops'])} to the model's {flops(row['model_flops'])} a step"
    if row["temp_bytes"] is not None:
        sentence += f". With it, the temporaries take {size(row['temp_bytes'])}"
    advice = "If memory allows, checkpoint fewer layers"
    if row["repeats_products"]:
        advice += ", or keep the products with policy=jax.checkpoint_policies.dots_saveable"
    advice += ". Compare with a run without it, to see how much memory it saves."
    evidence = "FROM layer_costs WHERE phase = 'recomputed'"
    return Finding(Severity.FAULT, "Recomputation", f"{sentence}.", (), advice, evidence, row["share"])


def layout_copies(row: Row) -> Finding:
    sentence = (
        f"Copying and transposing arrays within a device takes {whole_percent(row['share'])} of the time, "
        f"in {counted(row['ops'], 'op')}. The costliest is {{0}}{', of shape {1}' if row['shape'] else ''}."
    )
    if not row["has_scan"]:
        advice = (
            "Keep arrays in the order of axes that their products read, and donate the arguments that a step updates."
        )
    elif row["recomputes"]:
        advice = "A scan stacks what the backward pass needs. Save less in its checkpoint policy, or unroll it."
    else:
        advice = "A scan stacks what the backward pass needs. Wrap its body in jax.checkpoint, or unroll it."
    evidence = "SELECT op_name, total_ns, shape, layer FROM op_costs"
    evidence += " WHERE regexp_matches(op_type, '(?i)copy|transpose|format')"
    return Finding(
        Severity.FAULT, "Layout copies", sentence, (row["op_name"], row["shape"]), advice, evidence, row["share"]
    )


def large_program(row: Row) -> Finding:
    holders = [f"{size(one['bytes'])} in {_holder(one)}" for one in row["holders"] or ()]
    sentence = (
        f"{{0}} needs {size(row['total_bytes'])}, which is {whole_percent(row['total_bytes'] / row['limit_bytes'])} "
        f"of the device's {size(row['limit_bytes'])}{'. Most of it is held by: {1}' if holders else ''}."
    )
    remedies = []
    if 2 * row["alias_bytes"] < row["output_bytes"] > row["total_bytes"] / 10:
        remedies.append("donate the arguments that it updates")
    if 2 * row["temp_bytes"] > row["total_bytes"]:
        remedies.append("take smaller batches" if row["recomputes"] else "take smaller batches or use jax.checkpoint")
    else:
        remedies.append("shard its arguments over more devices, or keep them in narrower types")
    advice = f"To make room, {', or '.join(remedies)}."
    title, names = "A program is near the memory limit", (row["module"], "; ".join(holders))
    return Finding(Severity.FAULT, title, sentence, names, advice, "program_buffers")


def _holder(holder: Row) -> str:
    if holder["kind"] == "temp":
        return "temporaries" if holder["name"] in (None, "other") else f"{holder['name']} temporaries"
    return f"the argument {holder['name']}" if holder["name"] else f"{holder['kind']}s"
