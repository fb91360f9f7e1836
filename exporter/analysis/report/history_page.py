"""The page of several runs: their trend, each lasting change, and a table of all in order of time."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from exporter.analysis.gate.change_points import LASTING
from exporter.analysis.history import Change, History, HistoryRun, RecentSlowdown, change_sentence, label_sentences
from exporter.analysis.report.cards.changes import cause_pairs, op_pairs
from exporter.analysis.report.parts.bars import exact
from exporter.analysis.report.parts.colors import BLUE, GREEN, GREY, RED, legend
from exporter.analysis.report.parts.markup import Content, card, figures, laid_out, tag, with_names
from exporter.analysis.report.parts.plot import Plot, from_zero, slots
from exporter.analysis.report.parts.table import Column, table
from exporter.base.units import counted, duration, pairs, times

_MOST_OPS, _MOST_CHANGES, _MOST_DOTS, _LONGEST_MARK = 5, 20, 100, 24


def history_page(history: History) -> list[Content]:
    timed = [run for run in history["runs"] if run["median_step_ns"] is not None]
    numbered = dict(enumerate((change for change in history["changes"] if not change["shares_few_ops"]), 1))
    newest_first = [_change(number, numbered[number]) for number in reversed(numbered)][:_MOST_CHANGES]
    cards = [*_trend(timed, numbered), *newest_first, *_compiled(history), _runs(history["runs"], numbered)]
    return [_verdict(history, timed, list(numbered.values())), laid_out(cards)]


def _when(run: HistoryRun) -> str | None:
    return run["started_at"] and run["started_at"][:19].replace("T", " ")


def _ratio(change: Change) -> float:
    return max(1, change["after_ns"]) / max(1, change["before_ns"])


def _verdict(history: History, timed: list[HistoryRun], changes: list[Change]) -> Element:
    headline = "No lasting change stands out from the noise."
    if is_mixed := len(changes) < len(history["changes"]):
        headline = "These runs seem to be of different models, so their trend says little."
    elif changes:
        headline = change_sentence(changes[-1], "{0}")
    elif len(timed) < 2 * LASTING:
        headline = "These are too few runs to show a trend."
    newest = next((run["median_step_ns"] for run in reversed(timed) if run["started_at"]), None)
    last = None if is_mixed or not changes else changes[-1]
    lasting = with_names(headline, last and last["run"])
    recent = None if is_mixed else history["recent_slowdown"]
    return tag(
        "section.verdict.bad" if recent or (last and _ratio(last) > 1) else "section.verdict",
        tag("p.headline", _unconfirmed(recent) if recent else lasting),
        tag("p", "Before that: ", lasting) if recent else None,
        tag("p", _blame(last), " ".join(label_sentences(last))) if last else None,
        figures(
            {
                "Runs": f"{len(history['runs']):,}",
                "Lasting changes": f"{len(changes):,}",
                "Median step of the newest": None if newest is None else duration(newest),
            }
        ),
    )


def _unconfirmed(recent: RecentSlowdown) -> list[Content]:
    which = f"the last {len(recent['runs'])} runs, from {{0}} on" if len(recent["runs"]) > 1 else "the last run, {0}"
    sentence = (
        f"In {which}, a step takes {times(recent['ratio'])}. That is not yet confirmed, which takes {LASTING} runs."
    )
    return with_names(sentence, recent["runs"][0])


def _compiled(history: History) -> Iterator[Element]:
    if changes := history["compiled_changes"]:
        caption = "Changes from one run to the next that are exact, and so need no confirming."
        if len(changes) > _MOST_CHANGES:
            caption += f" These are the newest {_MOST_CHANGES} of {len(changes):,}."
        lines = (tag("p", with_names("{0}: ", one["run"]), one["message"]) for one in changes[::-1][:_MOST_CHANGES])
        yield card("compiled", "FLOPs and compiled memory", caption, lines, wide=True)


def _blame(change: Change) -> Content:
    return [with_names("The op that changed most is {0}. ", op["op_name"]) for op in change["ops"][:1]]


def _mark(number: int, change: Change, changes: int) -> str:
    """Return a change's chart label. One change has room for its run labels, two for "Change N", more for a number."""
    labels = pairs({key: value for key, values in change["labels"].items() if (value := values["after"])})
    if changes == 1 and 0 < len(labels) <= _LONGEST_MARK:
        return labels
    return f"Change {number}" if changes <= 2 else str(number)


def _trend(runs: list[HistoryRun], changes: dict[int, Change]) -> Iterator[Element]:
    if len(runs) < 2:
        return
    series = {"median step": [run["median_step_ns"] or 0 for run in runs]}
    if any(change["with_stalls"] for change in changes.values()):
        series["mean step"] = [run["mean_step_ns"] or 0 for run in runs]
    colors = dict(zip(series, (BLUE, GREY), strict=False))
    moments = [_when(run) or "" for run in runs]
    part = slice(11, 19) if len({moment[:10] for moment in moments if moment}) == 1 else slice(10)
    plot = Plot(slots([moment[part] for moment in moments], 3), from_zero(max(map(max, series.values())), duration))
    for name, values in reversed(series.items()):
        plot.line(enumerate(values), colors[name])
    place = {run["run"]: at for at, run in enumerate(runs)}
    for number, change in changes.items():
        at, color = place[change["run"]] - 0.5, RED if _ratio(change) > 1 else GREEN
        plot.line([(at, 0), (at, plot.y.high)], color, dashed=True)
        plot.note(at, plot.y.high, _mark(number, change, len(changes)), color)
    for at, run in enumerate(runs):
        if len(runs) <= _MOST_DOTS:
            plot.dot(at, series["median step"][at], BLUE)
        values_tip = f"Median {exact(run['median_step_ns'])}", f"Mean {exact(run['mean_step_ns'])}"
        plot.band(at - 0.5, at + 0.5, [run["run"], _when(run), *values_tip, pairs(run["labels"])])
    caption = "The median step of each run." + (" Dashed lines mark lasting changes." if changes else "")
    caption += f" The newest {_MOST_CHANGES} have a card below." if len(changes) > _MOST_CHANGES else ""
    key = legend(colors) if len(colors) > 1 else None
    yield card("trend", "Trend", caption, key, plot.draw("runs in order of time (UTC)"), wide=True)


def _change(number: int, change: Change) -> Element:
    drawn = {"By op": op_pairs(change["ops"][:_MOST_OPS]), "By cause": cause_pairs(change["causes"])}
    blamed: list[Content] = [[tag("h3", title), bars] for title, bars in drawn.items() if bars]
    return card(
        f"change-{number}",
        f"Change {number}: {times(_ratio(change))}",
        [with_names(change_sentence(change, "{0}"), change["run"]), " ", " ".join(label_sentences(change))],
        blamed or tag("p", "No one op or cause accounts for it, as when the machine changes."),
        wide=True,
    )


def _runs(runs: list[HistoryRun], changes: dict[int, Change]) -> Element:
    began = {change["run"]: f"Change {number}: {times(_ratio(change))}" for number, change in changes.items()}
    rows = [{**run, "when": _when(run), "labels": pairs(run["labels"]), "began": began.get(run["run"])} for run in runs]
    columns = [
        Column("Run", "run"),
        Column("Median step", "median_step_ns", duration, "ns"),
        Column("Mean step", "mean_step_ns", duration, "ns", is_minor=True),
        Column("Steps", "steps", "{:,}".format, is_minor=True),
        Column("Started (UTC)", "when", is_minor=True),
        Column("Executions of", "program", is_minor=True),
        Column("Labels", "labels", is_minor=True),
        Column("Begins", "began", is_minor=True),
    ]
    caption = f"{counted(len(runs), 'run')}, newest first. For the page of one, name it with --run."
    dated = [row for row in rows if row["when"]]
    ordered = [*reversed(dated), *(row for row in rows if not row["when"])]
    return card("all-runs", "All runs", caption, table(columns, ordered, "runs"), wide=True)
