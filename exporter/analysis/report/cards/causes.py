"""How the report names and colours the causes of time, and the model's phases."""

from exporter.analysis.report.parts.colors import BLUE, BROWN, GREEN, GREY, ORANGE, PURPLE, RED, UNKNOWN

COLORS = {
    "compute": BLUE,
    "collective": PURPLE,
    "copy": GREEN,
    "input": ORANGE,
    "compile": RED,
    "host": BROWN,
    "unknown": UNKNOWN,
}
WORDS = {
    "compute": "computing",
    "collective": "communication",
    "copy": "copies",
    "input": "waiting for input",
    "compile": "compiling",
    "host": "waiting for the host",
    "unknown": "not recorded",
}
PHASE_COLORS = {"forward": BLUE, "backward": GREEN, "recomputed": RED, "optimizer": ORANGE, "other": GREY}
