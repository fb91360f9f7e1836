"""The rows on made-up profiles of 0.3 to 3 GB."""

import shutil

from tests.benchmarks.measure import race, row
from tests.support.lakes import script

STEPLAKE = script("steplake")
SPARE_MEGABYTES = 500
# On a link in a new folder, since xprof leaves its results beside the profile.
HLO_STATS = """
import os, sys
from xprof.convert import raw_to_tool_data
os.mkdir(sys.argv[2])
os.link(sys.argv[1], profile := sys.argv[2] + "/vm.xplane.pb")
assert raw_to_tool_data.xspace_to_tool_data([profile], "hlo_stats", {"use_saved_result": False})[0]
"""


def _megabytes(file):
    return file.stat().st_size / 1e6


def _to_answer(profile, scratch, rounds, **others):
    """Return what the export takes, then top_ops, then the other commands."""
    exported, *more = race({"export": [STEPLAKE, "export", profile, "OUT"], **others}, scratch, rounds).values()
    (asked,) = race({"top_ops": [STEPLAKE, "query", exported.output, "top_ops"]}, scratch, rounds).values()
    return exported, asked, *more


def _findings(lake, scratch, *names):
    commands = {"explain": [STEPLAKE, "explain", lake], "report": [STEPLAKE, "report", lake, "-o", "OUT"]}
    return race({name: commands[name] for name in names}, scratch, 1)


def _memory_row(work, profile, measured):
    row(
        work,
        f"Under the file's size plus {SPARE_MEGABYTES} MB",
        ", ".join(f"`{name}` {one.megabytes:.0f} MB in {one.seconds:.0f} s" for name, one in measured.items()),
        max(one.megabytes for one in measured.values()) < _megabytes(profile) + SPARE_MEGABYTES,
    )


def against_xprof(inputs, scratch, rounds, python):
    profile = inputs.large
    exported, asked, xprof = _to_answer(profile, scratch, rounds, xprof=[python, "-c", HLO_STATS, profile, "OUT"])
    ratio = xprof.seconds / (exported.seconds + asked.seconds)
    row(
        f"A TPU profile of {_megabytes(profile):.0f} MB: export, then `top_ops`",
        "3 times as fast as xprof's `hlo_stats`",
        f"{ratio:.1f} times as fast as xprof's `hlo_stats` ({xprof.seconds:.0f} s, {xprof.megabytes:,.0f} MB)",
        ratio >= 3,
    )
    findings = _findings(exported.output, scratch, "explain", "report")
    _memory_row("Its memory", profile, {"export": exported, "top_ops": asked, **findings})
    page = _megabytes(findings["report"].output)
    row("Its report", "Under 6 MB", f"{page:.1f} MB", page < 6)


def largest(inputs, scratch):
    for shape, (smaller, profile) in inputs.largest.items():
        small, large = (_to_answer(one, scratch, 1) for one in (smaller, profile))
        work, size = f"{_megabytes(profile) / 1000:.1f} GB, {shape}", _megabytes(profile) / _megabytes(smaller)
        ratio = sum(one.seconds for one in large) / sum(one.seconds for one in small)
        row(
            f"{work}: export, then `top_ops`",
            "Time in proportion, give or take a quarter",
            f"{ratio:.1f} times the time, for {size:.1f} times the size",
            ratio <= 1.25 * size,
        )
        exported, asked = large
        findings = _findings(exported.output, scratch, "report")  # which computes all that `explain` does
        _memory_row("Its memory", profile, {"export": exported, "top_ops": asked, **findings})
        shutil.rmtree(exported.output)


def continuous(inputs, scratch):
    (exported,) = race({"export": [STEPLAKE, "export", inputs.continuous, "OUT"]}, scratch, 1).values()
    row(
        f"A continuous TPU profile of {_megabytes(inputs.continuous) / 1000:.1f} GB",
        "Under 1,000 MB",
        f"`export` {exported.megabytes:.0f} MB in {exported.seconds:.0f} s",
        exported.megabytes < 1000,
    )
