"""The findings about a run, as plain sentences, each with the query behind it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from exporter.analysis.compare import Comparison
from exporter.analysis.findings import computing, doubts, model, pytorch, waiting
from exporter.analysis.findings.finding import Finding, Severity
from exporter.analysis.one_run import RunViews
from exporter.base.units import duration, size
from exporter.sql.catalog import finding_query
from exporter.sql.query import Row
from exporter.sql.script import literal

# Keyed by the name of a query in queries/findings. A query returns rows only if it has a finding.
_SENTENCES: dict[str, Callable[[Row], Finding]] = {
    "no_kernels": doubts.no_kernels,
    "compile": waiting.compiling,
    "input": waiting.input_bound,
    "host": waiting.host,
    "communication": waiting.communication,
    "handed_over": waiting.handed_over,
    "straggler": waiting.straggler,
    "tensor_cores": computing.tensor_cores,
    "recomputation": model.recomputation,
    "layout_copies": model.layout_copies,
    "large_program": model.large_program,
    "near_limit": computing.near_limit,
    "growth": computing.growth,
    "input_stage": waiting.limiting_node,
    "costliest_op": computing.costliest_op,
    "idle_device": waiting.idle_device,
    "slow_step": computing.slow_step,
    "side_steps": doubts.side_steps,
    "problems": doubts.problem,
    "options_off": doubts.options_off,
}


def findings(views: RunViews, comparison: Comparison | None = None) -> list[Finding]:
    views.keep(
        "_steps",
        "_side_steps",
        "_op_kinds",
        "_op_totals",
        "_model_ops",
        "_programs",
        "_hardware",
        "_causes",
        "_step_figures",
        "step_breakdown",
        "op_costs",
    )
    found = list(_changes(comparison)) if comparison else []
    advice = pytorch.ADVICE if views.rows("SELECT 1 FROM traces WHERE framework = 'pytorch' LIMIT 1") else {}
    for query, describe in _SENTENCES.items():
        rule = _shown(query, run=views.whole_run)
        for row in views.rows(finding_query(query)):
            finding = describe(row)
            found.append(replace(finding, rule=rule, advice=advice[query](row) if query in advice else finding.advice))
    return sorted(found, key=lambda finding: (finding.level, -(finding.share or 0)))


def _shown(query: str, **variables: str) -> str:
    """Return a finding's query with its variables set, so that a user can run it."""
    settings = [f"SET VARIABLE {name} = {literal(value)};" for name, value in variables.items()]
    return "\n".join([*settings, finding_query(query)])


def _changes(comparison: Comparison) -> Iterator[Finding]:
    name, run = comparison["base"]["run"], comparison["candidate"]["runs"][0]
    base = comparison["base"]["runs"][-1]  # the query takes a single base run
    evidence = f"regressions({literal(base)}, {literal(run)})"
    for op in comparison["regressions"][:5]:
        parts = []
        if op["slower"]:
            before = "none" if op["base_ns"] is None else duration(op["base_ns"])
            parts.append(f"takes {duration(op['candidate_ns'] or 0)} a step, against {before}")
        if op["hungrier"]:
            parts.append(f"allocates {size(op['candidate_bytes'] or 0)} a step, against {size(op['base_bytes'] or 0)}")
        rule = _shown("regression", base=base, run=run, op_name=op["op_name"])
        sentence = f"{{0}} {', and '.join(parts)} in {{1}}."
        yield Finding(Severity.REGRESSION, "Regression", sentence, (op["op_name"], name), "", evidence, rule=rule)
