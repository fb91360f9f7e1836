"""Find the data folders: protos, queries and schemas."""

from functools import cache
from pathlib import Path


@cache
def data_folder(name: str) -> Path:
    """Return the folder, which is inside the package in a wheel and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name
