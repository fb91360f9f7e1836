"""The `Upkeep` functions that every writing job passes to its lake."""

from exporter.derived import derive_again
from exporter.lake.root import Upkeep


def _views_script() -> str:
    from exporter.sql.script import views_script  # late: an export with nothing new never needs it

    return views_script()


UPKEEP = Upkeep(_views_script, derive_again)
