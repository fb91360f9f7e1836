"""Sources that can be read only once: standard input, named pipes and a shell's `<(...)`."""

import os
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

from exporter.base.errors import UsageError
from exporter.sources.discover import Folder, run_folder
from exporter.sources.file import SourceFile
from exporter.storage.filesystem import Storage

_STANDARD_INPUT = "<stdin>"


def is_pipe(location: str) -> bool:
    try:
        return location == "-" or Path(location).is_fifo()
    except OSError:  # listing the path will report the error
        return False


def spool(location: str, number: int, run: str | None, scratch: Path) -> Folder:
    """Copy a pipe to a file, so that it can be read again after a lost commit."""
    path = os.path.abspath(location)
    if location != "-" and not path.startswith(("/dev/fd/", "/dev/stdin", "/proc/")):
        url, folder = f"<pipe>{path}", run_folder(os.path.dirname(path))
    elif run:  # a descriptor's number must not be taken for a step
        url, folder = _STANDARD_INPUT if location == "-" else f"<pipe{'+' * number}>", _STANDARD_INPUT
    else:
        what = "standard input" if location == "-" else f"the pipe {location}"
        raise UsageError(f"{what} has no folder to name its run; give --run NAME")
    storage = Storage(scratch)

    def copy(target: str) -> None:
        with open(target, "wb") as file, nullcontext(sys.stdin.buffer) if location == "-" else open(path, "rb") as pipe:
            shutil.copyfileobj(pipe, file)

    storage.call(str(number), copy)
    (info,) = (info for info in storage.files_under() if info.path == str(number))
    return Folder(run or os.path.basename(folder) or "run", folder, [SourceFile(storage, info, url, named=True)])
