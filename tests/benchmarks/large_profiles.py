"""The rows on profiles of 0.3 to 3 GB."""

import shutil
import sys

from tests.benchmarks.measure import race, row
from tests.support.lakes import script

STEPLAKE = script("steplake")
MOST_MEGABYTES = 600
# On a link in a new folder, since xprof leaves its results beside the profile.
XPROF = """
import os, sys
from xprof.convert import raw_to_tool_data
os.mkdir(sys.argv[3])
os.link(sys.argv[2], profile := sys.argv[3] + "/vm.xplane.pb")
assert raw_to_tool_data.xspace_to_tool_data([profile], sys.argv[1], {"use_saved_result": False})[0]
"""
READ = "import exporter, sys\nfor _ in exporter.read(sys.argv[1]): pass"
# As `refresh` finds a lake once the rules have changed.
REFRESH = """
import exporter, sys
from exporter.tables import declarations
declarations.RULE_VERSION += 1
assert exporter.refresh(sys.argv[1])["refreshed"]
"""
COMPARE = "import exporter, sys; exporter.compare(sys.argv[1], 'run', 'again')"  # whatever the verdict


def _megabytes(file):
    return file.stat().st_size / 1e6


def _to_answers(profile):
    return {
        "export": [STEPLAKE, "export", profile, "OUT", "--run=run"],
        "top_ops": [STEPLAKE, "query", "OUT of export", "top_ops"],
        "explain": [STEPLAKE, "explain", "OUT of export"],
    }


def _the_rest(profile, lake, scratch):
    commands = {
        "read()": [sys.executable, "-c", READ, profile],
        "report": [STEPLAKE, "report", lake, "-o", "OUT"],
        "refresh": [sys.executable, "-c", REFRESH, lake],
        "again": [STEPLAKE, "export", profile, lake, "--run=again"],
        "compare": [sys.executable, "-c", COMPARE, lake],
        "history": [STEPLAKE, "history", lake],
    }
    measured = race(commands, scratch, 1)
    del measured["again"]
    shutil.rmtree(lake)
    return measured


def _memory_row(measured):
    row(
        "Its memory",
        f"Under {MOST_MEGABYTES} MB",
        ", ".join(f"`{name}` {one.megabytes:.0f} MB in {one.seconds:.0f} s" for name, one in measured.items()),
        max(one.megabytes for one in measured.values()) < MOST_MEGABYTES,
    )


def against_xprof(inputs, scratch, rounds, python):
    profiles = {"A made-up TPU profile": (inputs.large, 5)}
    for name, profile in inputs.real_shapes.items():
        profiles[f"A real {name} profile, repeated"] = profile, 2 if name == "GPU" else 4
    for work, (profile, goal) in profiles.items():
        tools = {tool: [python, "-c", XPROF, tool, profile, "OUT"] for tool in ("hlo_stats", "overview_page")}
        measured = race(_to_answers(profile) | tools, scratch, rounds)
        for command, tool, least in (("top_ops", "hlo_stats", goal), ("explain", "overview_page", 5)):
            xprof, seconds = measured.pop(tool), measured["export"].seconds + measured[command].seconds
            row(
                f"{work}, {_megabytes(profile):.0f} MB: export, then `{command}`",
                f"{least} times as fast as xprof's `{tool}`",
                f"{seconds:.1f} s: {xprof.seconds / seconds:.1f} times as fast as xprof's `{tool}` "
                f"({xprof.seconds:.0f} s, {xprof.megabytes:,.0f} MB)",
                xprof.seconds >= least * seconds,
            )
        measured |= _the_rest(profile, measured["export"].output, scratch)
        _memory_row(measured)
        page = _megabytes(measured["report"].output)
        row("Its report", "Under 1.5 MB", f"{page:.1f} MB", page < 1.5)


def largest(inputs, scratch):
    """Each runs beside a smaller one of its shape, since shapes differ in their events per byte."""
    shapes = {
        "eight TPU cores": ("tpu", 300, 2000),
        "one host line": ("host", 1700, 11_300),
        "GPU kernels and launches": ("gpu", 1100, 7400),
    }
    for title, (shape, *steps) in shapes.items():
        smaller, profile = (inputs.made_up(shape, count) for count in steps)
        small, large = (race(_to_answers(one), scratch, 1) for one in (smaller, profile))
        size = _megabytes(profile) / _megabytes(smaller)
        ratio = (large["export"].seconds + large["top_ops"].seconds) / (
            small["export"].seconds + small["top_ops"].seconds
        )
        row(
            f"{_megabytes(profile) / 1000:.1f} GB, {title}: export, then `top_ops`",
            "Time in proportion, give or take a quarter",
            f"{ratio:.1f} times the time, for {size:.1f} times the size",
            ratio <= 1.25 * size,
        )
        large |= _the_rest(profile, large["export"].output, scratch)
        _memory_row(large)
        share = large["report"].seconds / large["export"].seconds
        row("Its report", "Less time than its export", f"{share:.2f} of the time of its export", share < 1)


def continuous(inputs, scratch):
    profile = inputs.made_up("continuous", 3125, "vm.xplane.riegeli")
    (exported,) = race({"export": [STEPLAKE, "export", profile, "OUT"]}, scratch, 1).values()
    row(
        f"A continuous TPU profile of {_megabytes(profile) / 1000:.1f} GB",
        f"Under {MOST_MEGABYTES} MB",
        f"`export` {exported.megabytes:.0f} MB in {exported.seconds:.0f} s",
        exported.megabytes < MOST_MEGABYTES,
    )
