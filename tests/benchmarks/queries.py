"""The rows on queries after `refresh`."""

from tests.benchmarks.measure import race, row
from tests.support.lakes import script

STEPLAKE = script("steplake")
VIEWS = ["top_ops", "step_summary", "step_breakdown", "step_causes", "runs"]


def views(lakes, scratch, rounds):
    for size, lake in lakes.items():
        (refresh,) = race({"refresh": [STEPLAKE, "refresh", lake]}, scratch, 1).values()
        commands = {sql: [STEPLAKE, "query", lake, sql] for sql in ["SELECT count(*) FROM traces", *VIEWS]}
        count, *others = race(commands, scratch, rounds).values()
        ratio, name = max((one.seconds / count.seconds, name) for one, name in zip(others, VIEWS, strict=True))
        row(
            f"Five stored views on {size}, after a `refresh` of {refresh.seconds:.0f} s",
            "At most twice `SELECT count(*) FROM traces`",
            f"At worst {ratio:.2f} times `SELECT count(*) FROM traces` (`{name}`), which takes {count.seconds:.2f} s",
            ratio <= 2,
        )


def history(inputs, scratch, rounds):
    (nights,) = race({"export": [STEPLAKE, "export", inputs.nights, "OUT", "--refresh"]}, scratch, 1).values()
    commands = {
        "status": [STEPLAKE, "status", nights.output],
        "history": [STEPLAKE, "history", nights.output],
        "runs": [STEPLAKE, "query", nights.output, "runs"],
    }
    status, *others = race(commands, scratch, rounds).values()
    ratios = [one.seconds / status.seconds for one in others]
    row(
        "`history` and `runs` over 1,000 runs, after `refresh`",
        "At most 3 times `status`",
        f"{ratios[0]:.1f} and {ratios[1]:.1f} times `status`, which takes {status.seconds:.2f} s",
        max(ratios) <= 3,
    )
