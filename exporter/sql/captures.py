"""Find the captures that RUN@CAPTURE names."""

from fnmatch import fnmatchcase

from exporter.base import units
from exporter.base.errors import SteplakeError


def matching_captures(run: str, wanted: str, captures: list[str]) -> list[str]:
    """Return the captures that match a name or a glob. An exact name takes precedence."""
    if found := [wanted] if wanted in captures else [name for name in captures if fnmatchcase(name, wanted)]:
        return found
    known = f"it has {units.listed([repr(name) for name in captures])}" if captures else "it holds no profile"
    raise SteplakeError(f"the run {run!r} has no capture {wanted!r}; {known}")
