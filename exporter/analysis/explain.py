"""Say where the time of a run goes, and what to do about it."""

from typing import NamedTuple, TypedDict, cast

from exporter.analysis.findings import findings
from exporter.analysis.findings.finding import Finding
from exporter.analysis.one_run import RunViews, first_runs
from exporter.lake.root import Lake
from exporter.sql.retry import on_fresh_snapshots
from exporter.storage.filesystem import Location, Options
from exporter.timings.model_names import PHASES

_PHASES = """SELECT phase, sum(total_ns) / sum(sum(total_ns)) OVER () AS share
    FROM _model_ops WHERE total_ns > 0 GROUP BY phase"""
_LAYERS = """SELECT layer, max(repeats) AS repeats, sum(share) AS share
    FROM layer_costs GROUP BY layer HAVING sum(share) >= 0.01 ORDER BY 3 DESC, 1 LIMIT 3"""


class Explained(TypedDict):
    level: str  # doubt, fault or note
    title: str
    text: str
    advice: str | None
    share: float | None  # of the run's time
    lost_ns: int | None  # the share as a duration, for one host
    query: str  # selects the supporting rows, with the lake narrowed to this run
    rule: str  # the query that raised it


class LayerShare(TypedDict):
    layer: str
    repeats: int
    share: float  # of the ops' time, in all phases


class RunExplanation(TypedDict):
    run: str
    steps: int
    median_step_ns: int | None
    mean_step_ns: int | None
    causes: dict[str, float]  # each cause's share of the time in and between steps, largest first
    phases: dict[str, float]  # each phase's share of the ops' time, in phase order; empty if no phase is known
    flops_per_step: int | None
    mfu: float | None
    layers: list[LayerShare]  # the costliest
    findings: list[Explained]


class Explanation(TypedDict):
    lake: str
    runs: list[RunExplanation]
    warnings: list[str]


class Overview(NamedTuple):
    steps: int
    median_ns: int | None
    mean_ns: int | None
    total_ns: float | None  # in and between steps, for one host
    causes: dict[str, float]


@on_fresh_snapshots
def explain(lake: Location, *, run: str | None = None, storage_options: Options | None = None) -> Explanation:
    """Return the findings about one run, or else about the first twelve, largest loss of time first."""
    opened = Lake(lake, storage_options)
    names, warnings = first_runs(opened.run_names(run))
    runs = []
    for views in (RunViews(opened, name) for name in names):
        runs.append(_explain(views))
        warnings += views.warnings()
    return Explanation(lake=opened.storage.label, runs=runs, warnings=[*dict.fromkeys(warnings)])


def _explain(views: RunViews) -> RunExplanation:
    found, run = findings(views), overview(views)
    (figures,) = views.rows("SELECT max(flops_per_step) AS flops_per_step, max(mfu) AS mfu FROM runs")
    return RunExplanation(
        run=views.run,
        steps=run.steps,
        median_step_ns=run.median_ns,
        mean_step_ns=run.mean_ns,
        causes=run.causes,
        phases=phase_shares(views),
        flops_per_step=figures["flops_per_step"],
        mfu=figures["mfu"],
        layers=[cast(LayerShare, row) for row in views.rows(_LAYERS)],
        findings=[_plain(finding, run.total_ns) for finding in found],
    )


def phase_shares(views: RunViews) -> dict[str, float]:
    shares = {row["phase"]: row["share"] for row in views.rows(_PHASES)}
    return {phase: shares[phase] for phase in PHASES if phase in shares} if shares.keys() - {"other"} else {}


def overview(views: RunViews) -> Overview:
    (steps,) = views.rows(
        """SELECT _step_count(step, occurrence, capture, trace_id) AS steps,
            _bigint(median(wall_ns) FILTER (step IS NOT NULL)) AS median_ns,
            _bigint(avg(wall_ns) FILTER (step IS NOT NULL)) AS mean_ns,
            (SELECT sum(duration_ns) FROM _causes WHERE run_share > 0)
                * count(DISTINCT (step, occurrence, coalesce(capture, trace_id::VARCHAR))) / count(*) AS total_ns
        FROM _main_steps
        WHERE trace_id IN (SELECT trace_id FROM _causes WHERE run_share > 0)"""
    )
    causes = views.rows(
        "SELECT cause, sum(run_share) AS share FROM _causes WHERE run_share > 0 GROUP BY cause ORDER BY 2 DESC, 1"
    )
    return Overview(**steps, causes={row["cause"]: row["share"] for row in causes})


def _plain(finding: Finding, run_ns: float | None) -> Explained:
    return Explained(
        level=finding.level.name.lower(),
        title=finding.title,
        text=finding.sentence.format(*finding.names),
        advice=finding.advice or None,
        share=finding.share,
        lost_ns=round(finding.share * run_ns) if finding.share and run_ns else None,
        query=finding.evidence,
        rule=finding.rule,
    )
