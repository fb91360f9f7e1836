"""The rows on whole commands that ask a lake something."""

from tests.benchmarks.measure import race, row
from tests.support.lakes import script

STEPLAKE = script("steplake")
VIEWS = ["top_ops", "step_summary", "step_breakdown", "step_causes", "runs"]


def views(lake, scratch, rounds):
    commands = {sql: [STEPLAKE, "query", lake, sql] for sql in ["SELECT count(*) FROM traces", *VIEWS]}
    count, *others, explain = race(commands | {"explain": [STEPLAKE, "explain", lake]}, scratch, rounds).values()
    ratio, name = max((one.seconds / count.seconds, name) for one, name in zip(others, VIEWS, strict=True))
    row(
        "1.2 million nodes: " + ", ".join(f"`{view}`" for view in VIEWS),
        "At most twice `SELECT count(*) FROM traces`",
        f"At worst {ratio:.1f} times `SELECT count(*) FROM traces` (`{name}`), which takes {count.seconds:.2f} s",
        ratio <= 2,
    )
    ratio = explain.seconds / count.seconds
    row("Their `explain`", "At most 4 times that", f"{ratio:.1f} times that", ratio <= 4)


def history(inputs, scratch, rounds):
    (nights,) = race({"export": [STEPLAKE, "export", inputs.nights, "OUT"]}, scratch, 1).values()
    commands = {name: [STEPLAKE, name, nights.output] for name in ("status", "history")}
    commands |= {view: [STEPLAKE, "query", nights.output, view] for view in ("runs", "step_summary")}
    status, *others = race(commands, scratch, rounds).values()
    ratios = [one.seconds / status.seconds for one in others]
    row(
        "`history`, `runs` and `step_summary` over 1,000 runs",
        "At most 3 times `status`",
        f"{ratios[0]:.1f}, {ratios[1]:.1f} and {ratios[2]:.1f} times `status`, which takes {status.seconds:.2f} s",
        max(ratios) <= 3,
    )
