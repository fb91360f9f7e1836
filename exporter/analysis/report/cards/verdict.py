"""The top of a run's page: how long a step takes, where that time goes, and the findings."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from exporter.analysis.compare import Comparison, with_stalls
from exporter.analysis.explain import Overview, overview
from exporter.analysis.findings.finding import Finding, Severity, as_text
from exporter.analysis.one_run import RunViews
from exporter.analysis.report.cards.causes import COLORS, WORDS
from exporter.analysis.report.parts.bars import strip
from exporter.analysis.report.parts.colors import legend
from exporter.analysis.report.parts.markup import Content, figures, tag, with_code, with_names
from exporter.base.units import counted, duration, times, whole_percent

_JUDGED = {
    "regression": "Regression",
    "uniform_slowdown": "Slower throughout",
    "too_few_steps": "Too few steps to judge",
    "doubtful_recording": "Too doubtful a recording to judge",
    "no_change": "No regression",
}


def verdict(views: RunViews, comparison: Comparison | None, more: dict[str, str | None]) -> Element | None:
    run = overview(views)
    if not run.causes:
        return None
    (extent,) = views.rows(
        """SELECT
            max(wall_ns) AS longest_ns, count(DISTINCT capture) AS captures, count(DISTINCT host) AS hosts,
            (SELECT coalesce(sum(run_share), 0) FROM _causes WHERE step IS NULL) AS outside
        FROM _main_steps WHERE trace_id IN (SELECT trace_id FROM _causes WHERE run_share > 0)"""
    )
    if comparison:
        headline, detail = _against(comparison)
    elif run.median_ns is not None:
        headline, detail = _of_steps(run, run.median_ns)
    else:
        headline, detail = _without_steps(views, run, extent["longest_ns"])
    if run.steps and extent["outside"] >= 0.02:
        detail = [detail, f" Of the time below, {whole_percent(extent['outside'])} lies outside the steps."]
    if extent["captures"] > 1:
        detail = [detail, f" Its {extent['captures']:,} captures are taken together; RUN@CAPTURE picks one."]
    return tag(
        "section.verdict"
        + (".bad" if comparison and comparison["verdict"] in ("regression", "uniform_slowdown") else ""),
        comparison and tag("p.judged", _JUDGED[comparison["verdict"]]),
        tag("p.headline", headline),
        tag("p", detail),
        tag("h2", "Where the time goes"),
        strip(run.causes, COLORS, height=22),
        legend({f"{whole_percent(share)} {WORDS[cause]}": COLORS[cause] for cause, share in run.causes.items()}),
        figures(
            {
                "Traced steps": f"{run.steps:,}" if run.steps else None,
                "Slowest step": duration(extent["longest_ns"]) if run.steps > 1 else None,
                "Hosts": f"{extent['hosts']:,}" if extent["hosts"] > 1 else None,
                **more,
            }
        ),
    )


def _main_cause(run: Overview) -> str:
    cause, share = next(iter(run.causes.items()))
    return (
        f"{whole_percent(share).capitalize()} of the time {'was' if cause == 'unknown' else 'goes to'} {WORDS[cause]}."
    )


def _of_steps(run: Overview, median_ns: int) -> tuple[Content, Content]:
    headline = f"A step takes {duration(median_ns)}"
    detail = f"The step time is the median of {run.steps:,} steps." if run.steps > 1 else "Only one step was traced."
    if run.steps > 1 and run.total_ns and (mean_ns := run.total_ns / run.steps) > 1.25 * median_ns:
        headline += f", but {duration(mean_ns)} on average"
        detail = (
            f"The first time is the median of {run.steps:,} steps. The average includes stalls and time between steps."
        )
    return f"{headline}. {_main_cause(run)}", detail


def _without_steps(views: RunViews, run: Overview, span_ns: int) -> tuple[Content, Content]:
    headline = f"The recorded ops span {duration(span_ns)}. {_main_cause(run)}"
    detail = "The profile marks no steps."
    program = views.first(
        """SELECT *, count(DISTINCT program_id) OVER (PARTITION BY module) AS compilations
        FROM programs ORDER BY total_ns DESC, device LIMIT 1"""
    )
    if program and program["median_ns"]:
        detail += f" Its main program, {{0}}, takes {duration(program['median_ns'])}"
        detail += (
            f", as the median of {counted(program['executions'], 'execution')}" if program["executions"] > 1 else ""
        )
        detail += (
            f", in the costliest of its {program['compilations']:,} compilations" if program["compilations"] > 1 else ""
        )
        return headline, with_names(f"{detail}.", program["module"])
    return headline, detail


def _against(comparison: Comparison) -> tuple[Content, Content]:
    base, candidate, ratio = comparison["base"], comparison["candidate"], comparison["step_ratio"]
    what = "One execution of {1}" if candidate["program"] else "A step" if candidate["steps"] else "The profile"
    how = f"{times(ratio)} as" if ratio else "against"
    how += " one of {2}" if base["program"] not in (None, candidate["program"]) else ""
    headline = f"{what} takes {duration(candidate['median_ns'])}, {how} in {{0}} ({duration(base['median_ns'])})."
    headline += f" {as_text(with_stalls(comparison))}"
    return with_names(headline.strip(), base["run"], candidate["program"], base["program"]), with_code(
        comparison["message"]
    )


def findings_list(found: Sequence[Finding]) -> list[Content]:
    return [tag("h2", "Findings", id="findings"), tag("ol.findings", map(_finding, found))] if found else []


def _finding(finding: Finding) -> Element:
    return tag(
        "li.minor" if finding.level is Severity.NOTE else "li.major",
        tag("strong", f"{finding.title}."),
        " ",
        with_names(finding.sentence, *finding.names),
        tag("p.advice", with_code(f"Try: {finding.advice}")) if finding.advice else None,
        tag("details", tag("summary", "Query"), tag("pre", finding.rule)),
    )
