"""How the report names and colours the causes of time."""

from exporter.analysis.report.parts.colors import BLUE, BROWN, GREEN, ORANGE, PURPLE, RED, UNKNOWN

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
