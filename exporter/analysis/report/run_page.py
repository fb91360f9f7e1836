"""The page of one run: the verdict, the findings, and then the cards that support them."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from exporter.analysis.compare import Comparison, judge
from exporter.analysis.findings import findings
from exporter.analysis.gate.doubts import MINOR_PROBLEMS
from exporter.analysis.one_run import RunViews
from exporter.analysis.report.cards import changes, devices, memory, model, ops, programs, steps, waits
from exporter.analysis.report.cards.roofline import roofline
from exporter.analysis.report.cards.sides import sides_of
from exporter.analysis.report.cards.timeline import timeline
from exporter.analysis.report.cards.verdict import findings_list, verdict
from exporter.analysis.report.parts.markup import Content, laid_out, tag
from exporter.base import units
from exporter.lake.root import Lake
from exporter.sql.catalog import finding_query
from exporter.sql.query import Row

_TYPICAL_STEP = """
    SELECT *, count(DISTINCT step) OVER () > 1 AS has_others
    FROM _main_steps WHERE step IS NOT NULL AND wall_ns IS NOT NULL
    ORDER BY abs(wall_vs_median - 1), step, trace_id LIMIT 1"""
_SLOWEST = "FROM _main_steps WHERE wall_ns IS NOT NULL ORDER BY step IS NULL, wall_ns DESC, step, trace_id LIMIT 1"


def run_page(lake: Lake, run: str, against: str | None) -> tuple[list[Content], list[str]]:
    """Return the page's content below the title, and any warnings."""
    comparison, changed_ops = judge(lake, against, run) if against else (None, [])
    views = RunViews(lake, run)
    views.keep("_allocations", "_memory_replay", "peak_memory")
    found, peaks = findings(views, comparison), memory.peaks(views)
    no_straggler, hosts = devices.stragglers(views)
    cards = [*(changes.comparison_cards(comparison, changed_ops) if comparison else ()), *_cards(views, peaks, hosts)]
    top = verdict(views, comparison, model.model_figures(views) | memory.peak_figure(peaks))
    links: Content = ([tag("a", card.findtext("h2"), href=f"#{card.get('id')}"), " "] for card in cards)
    body: list[Content] = [
        tag("p.caption", _about(views)),
        top,
        findings_list(found),
        None if top is None else no_straggler,
        tag("nav", links) if len(cards) > 3 else None,
        laid_out(cards) if cards else tag("p", "This run holds no timings and no tf.data model."),
    ]
    return body, _about_the_base(comparison, views.whole_run) if comparison else views.warnings()


def _about_the_base(comparison: Comparison, run: str) -> list[str]:
    """Return the comparison's warnings and the base's recording problems, which the run's findings do not cover."""
    doubts = {
        problem["problem"]: f"{problem['run']}: {problem['message']}"
        for problem in comparison["recording_problems"]
        if problem["run"] != run and problem["problem"] not in MINOR_PROBLEMS
    }
    return [*doubts.values(), *comparison["warnings"]]


def _about(views: RunViews) -> str:
    (run,) = views.rows(
        """SELECT
            (SELECT min(began_ns) FROM _origins) AS start_ns,
            (SELECT histogram(model) FROM device_inventory WHERE _is_accelerator(device) AND model <> '') AS models"""
    )
    models = [f"{count:,} x {model}" if count > 1 else model for model, count in (run["models"] or {}).items()]
    when = run["start_ns"] and f"Recorded {units.moment(run['start_ns'])[:16]} UTC"
    return " · ".join(filter(None, [when, *models, units.pairs(views.labels)]))


def _cards(views: RunViews, peaks: list[Row], hosts: list[Element]) -> Iterator[Element]:
    step = views.first(_TYPICAL_STEP)
    # Reading only one step's files avoids sorting all the events of a large profile.
    typical = views.at_step(step["step"] if step else None)
    extent = (
        f"in step {step['step']}" + (" (a typical one)" if step["has_others"] else "")
        if step
        else "in the whole recording"
    )
    views.keep("top_ops")
    sides = sides_of(views)
    names = programs.program_names(sides)

    yield from steps.step_causes(views)
    yield from _timelines(views, typical, step)
    yield from model.model(views)
    if not step:
        yield from programs.latency(views, names)
    yield from programs.compilations(views)
    stages = list(waits.input_stages(views))
    if is_input_bound := views.first(finding_query("input")) is not None:
        yield from stages
    yield from waits.pipeline(views)
    if sides:
        lacks_kernels = sides[0].name == "host" and views.first("FROM step_summary WHERE launch_ns > 0 LIMIT 1")
        yield from ops.top_ops(sides[0], "ops", "Top host ops" if lacks_kernels else "Top ops")
        yield from ops.op_types(sides[0])
        yield from ops.source_lines(sides[0])
        yield from roofline(views, sides[0])
    yield from devices.devices(views, has_steps=step is not None)
    yield from hosts
    yield from waits.collectives(typical, extent)
    yield from waits.copies(typical, extent)
    if step:
        yield from steps.critical_path(typical, step, extent)
    if not is_input_bound:
        yield from stages
    for side in sides[1:]:
        yield from ops.top_ops(side, f"{side.name}-ops", f"Top {side.name} ops")
    yield from memory.memory(views, peaks, has_steps=step is not None)
    yield from programs.program_memory(views, names)
    yield from ops.all_ops(sides)


def _timelines(views: RunViews, typical: RunViews, step: Row | None) -> Iterator[Element]:
    if not step:
        if whole := views.first(_SLOWEST):
            yield from timeline(views, whole, "timeline", "Timeline")
        return
    yield from timeline(typical, step, "timeline", "A typical step" if step["has_others"] else "Timeline")
    slowest = views.first(_SLOWEST)
    if slowest and any(slowest[name] != step[name] for name in ("step", "occurrence", "capture")):
        yield from timeline(views.at_step(slowest["step"]), slowest, "slowest", "The slowest step")
