"""The rows on profiles of up to 3 MB."""

from tests.benchmarks.inputs import RELEASE
from tests.benchmarks.measure import race, row
from tests.support import data
from tests.support.lakes import script

STEPLAKE = script("steplake")


def many(inputs, scratch, rounds):
    small, larger = (
        inputs.copies(data.DATA / "history/nightly/nightly-1", 800),
        inputs.copies(data.PROFILES / "jax_faults", 16),
    )
    commands = {
        "larger": [STEPLAKE, "export", larger, "OUT"],
        "small": [STEPLAKE, "export", small, "OUT"],
        "released": [*inputs.released, "export", small, "OUT"],
    }
    of_larger, of_small, released = race(commands, scratch, rounds).values()
    row(
        "Exporting 16 profiles of 3 MB, and 800 of 62 kB",
        "Under 600 MB",
        f"{of_larger.megabytes:.0f} and {of_small.megabytes:.0f} MB",
        max(of_larger.megabytes, of_small.megabytes) < 600,
    )
    share = of_small.cpu_seconds / released.cpu_seconds
    row(
        "CPU time for those 800",
        f"A quarter of that of {RELEASE}",
        f"{share:.2f} of that of {RELEASE} ({of_small.cpu_seconds:.1f} s)",
        share <= 0.25,
    )


def one(inputs, scratch, rounds):
    profile, commands = inputs.tiled(data.PROFILES / "jax_clean", 1), {}
    for name, steplake in (("ours", [STEPLAKE]), ("released", inputs.released)):
        commands[name] = [*steplake, "export", profile, "OUT"]
        commands[f"{name}, explain"] = [*steplake, "explain", f"OUT of {name}"]
    seconds = [measured.seconds for measured in race(commands, scratch, rounds).values()]
    ours, released = sum(seconds[:2]), sum(seconds[2:])
    row(
        f"A profile of {profile.stat().st_size / 1e6:.1f} MB: export, then `explain`",
        f"Half the time of {RELEASE}",
        f"{ours / released:.2f} of the time of {RELEASE} ({ours:.2f} s)",
        ours <= released / 2,
    )
