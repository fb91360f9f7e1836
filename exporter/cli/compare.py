"""The command that judges a run against others, in text, Markdown or JSON."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

import exporter
from exporter.base import units
from exporter.base.text import printable
from exporter.cli import markdown
from exporter.cli.common import Command, json_option, label_option, print_json, storage_option, warn
from exporter.cli.table import print_table

if TYPE_CHECKING:
    from exporter.analysis.compare import Comparison, StepTimes

Table = tuple[list[str], list[list[Any]]]

_FRACTION = click.FloatRange(0)
_MOST_OPS, _MOST_LAYERS = 20, 5
_TITLES = {
    "regression": "Regression",
    "uniform_slowdown": "Slower, with no op to blame",
    "too_few_steps": "Could not judge",
    "doubtful_recording": "Could not judge",
    "no_change": "No regression",
}


@click.command(cls=Command)
@click.argument("lake")
@click.argument("base")
@click.argument("candidate")
@label_option("Only base runs with this label. Repeatable.", "--base-label", "base_labels")
@click.option("--min-steps", type=click.IntRange(1), help="Steps that each run needs. Default: 5.")
@click.option("--min-change", type=_FRACTION, help="An op must grow by this fraction of itself. Default: 0.25.")
@click.option("--min-step-share", type=_FRACTION, help="And in time, by this fraction of the step. Default: 0.05.")
@click.option("--min-bytes", type=click.IntRange(0), help="Or in memory, by this many bytes. Default: 1048576.")
@click.option("--sigmas", type=_FRACTION, help="And by this many standard errors. Default: 3.5.")
@click.option(
    "--min-step-change",
    type=_FRACTION,
    help="Report a whole step that is slower by this fraction. Default: 0.15, or 0.05 with five base runs or more.",
)
@click.option("--fail-on-uniform", is_flag=True, help="Also exit 3 for a slower step with no op to blame.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "json"]),
    default="text",
    help="Markdown is for a pull request's comment.",
)
@json_option
@storage_option
def compare(lake: str, base: str, candidate: str, form: str, as_json: bool, **options: Any) -> None:
    """Say what got slower, hungrier or faster, and exit 3 for a regression that stands out from the noise.

    BASE may be a glob over several runs, whose spread is then the noise. RUN@CAPTURE picks one capture of a run.
    It exits 4 if it could not judge, for too few steps or a recording problem.

    \b
    Examples:
      steplake compare lake/ main pr-1234
      steplake compare lake/ 'nightly-*' pr-1234 --format markdown
    """
    from exporter.analysis.gate.verdict import UNJUDGED

    result = exporter.compare(lake, base, candidate, **options)
    for text in _warnings(result):
        warn(text)
    if as_json or form == "json":
        print_json(result)
    elif form == "markdown":
        _print_markdown(result)
    else:
        _print_text(result)
    sys.exit(0 if result["ok"] else 4 if result["verdict"] in UNJUDGED else 3)


def _warnings(result: "Comparison") -> list[str]:
    return [*dict.fromkeys(f"{p['run']}: {p['message']}" for p in result["recording_problems"]), *result["warnings"]]


def _headline(result: "Comparison", quote: Callable[[str], str]) -> str:
    from exporter.analysis.compare import with_stalls

    base, candidate = result["base"], result["candidate"]
    line = (
        f"{quote(candidate['run'])} takes {units.duration(candidate['median_ns'])}"
        f"{' a step' if candidate['steps'] else ''} and {quote(base['run'])} {units.duration(base['median_ns'])}"
    )
    if not (ratio := result["step_ratio"]):
        return f"{line}."
    return f"{line}: {units.times(ratio)}. {with_stalls(result)}".rstrip()


def _extent(side: "StepTimes", quote: Callable[[str], str]) -> str:
    extent = units.counted(side["steps"], "step")
    if side["program"]:
        extent = f"{units.counted(side['steps'], 'execution')} of {quote(side['program'])}, standing in for steps"
    return f"{extent} in {len(side['runs']):,} runs" if len(side["runs"]) > 1 else extent


def tables(ops: Sequence[Mapping[str, Any]], causes: Sequence[Mapping[str, Any]]) -> Iterator[Table]:
    """Yield a table of the changed ops, and one of the causes if a notable part of the change is not compute."""
    from exporter.analysis.gate.causes import add_to_the_ops

    if ops:
        rows = [{**op, "finding": _finding(op)} for op in ops]
        # A narrow terminal drops columns from the right.
        times = ["op_name", "base_ns", "candidate_ns", "change_ns", "finding"]
        yield _table([*times, "base_bytes", "candidate_bytes", "source_line", "device", "framework_name"], rows)
    if add_to_the_ops(causes):
        rows = [{**cause, "changed_most": cause["detail"]} for cause in causes]
        yield _table(["cause", "base_ns", "candidate_ns", "change_ns", "changed_most"], rows)


def model_tables(phases: Sequence[Mapping[str, Any]], layers: Sequence[Mapping[str, Any]]) -> Iterator[Table]:
    """Yield a table of the phases, and one of the layers that changed by over 2% of the base's op time."""
    times, least_ns = ["base_ns", "candidate_ns", "change_ns"], sum(phase["base_ns"] for phase in phases) / 50
    if len(phases) > 1:
        yield _table(["phase", *times, "base_flops", "candidate_flops"], phases)
    if changed := [layer for layer in layers if abs(layer["change_ns"]) > least_ns]:
        yield _table(["layer", *times], changed[:_MOST_LAYERS])


def _table(columns: list[str], rows: Sequence[Mapping[str, Any]]) -> Table:
    def says_something(column: str) -> bool:
        return any(
            row[column] is not None and (column == "op_name" or row[column] != row.get("op_name")) for row in rows
        )

    shown = list(filter(says_something, columns))
    return shown, [[row[column] for column in shown] for row in rows]


def _finding(op: Mapping[str, Any]) -> str:
    words = [word for word in ("slower", "hungrier", "faster", "leaner") if op.get(word)]
    return {"added": "new", "removed": "gone"}.get(op["status"], ", ".join(words))


def _tables(result: "Comparison") -> Iterator[Table]:
    ops = [*result["regressions"][:_MOST_OPS], *result["improvements"][:_MOST_OPS]]
    if result["memory"]:
        yield _table(["module", "part", "base_bytes", "candidate_bytes", "change_bytes"], result["memory"][:_MOST_OPS])
    if ops or result["verdict"] in ("regression", "uniform_slowdown"):  # otherwise they show only noise
        yield from model_tables(result["phases"], result["layers"])
    yield from tables(ops, result["causes"])


def _message(result: "Comparison") -> str:
    is_cut = max(len(result["regressions"]), len(result["improvements"])) > _MOST_OPS
    return result["message"] + (f" The largest {_MOST_OPS} are shown; --json has all." if is_cut else "")


def _print_text(result: "Comparison") -> None:
    click.secho(printable(_headline(result, str)), bold=True)
    for name, side in (("base", result["base"]), ("candidate", result["candidate"])):
        click.echo(printable(f"  {name:10} {side['run']}: {_extent(side, str)}"))
    click.echo(f"\n{_TITLES[result['verdict']]}. {_message(result)}")
    for table in _tables(result):
        click.echo()
        print_table(*table)


def _print_markdown(result: "Comparison") -> None:
    code, is_strict = markdown.code, not result["ok"] and result["verdict"] == "uniform_slowdown"
    blocks = [
        f"**{_TITLES[result['verdict']]}{', which fails this check' if is_strict else ''}.** {_headline(result, code)}",
        _message(result),
        markdown.table(
            ["side", "run", "steps", "median_step_ns", "mean_period_ns"],
            [
                [name, side["run"], markdown.Text(_extent(side, code)), side["median_ns"], side["mean_period_ns"]]
                for name, side in (
                    (markdown.Text("base"), result["base"]),
                    (markdown.Text("candidate"), result["candidate"]),
                )
            ],
        ),
        *(markdown.table(*table) for table in _tables(result)),
        *(f"Warning: {code(text)}" for text in _warnings(result)[:_MOST_OPS]),
    ]
    click.echo("\n\n".join(blocks))
