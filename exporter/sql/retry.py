"""Retry a query when another job has removed the files that it was reading."""

import time
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from exporter.base.errors import SteplakeError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_PAUSES = (0, 0.2, 0.5, 1, 2, 4, 8, 15, 30)  # `compact` commits one partition after another


class LakeChangedError(SteplakeError):
    """A snapshot's files have been compacted, replaced or dropped."""


def on_fresh_snapshots(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Retry a function on LakeChangedError. It must reread the log, and have no side effects until its queries end."""

    @wraps(function)
    def retrying(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        for pause in _PAUSES:
            try:
                return function(*arguments, **keywords)
            except LakeChangedError:
                time.sleep(pause)
        return function(*arguments, **keywords)

    return retrying
