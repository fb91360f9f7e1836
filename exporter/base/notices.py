"""Log warnings immediately, for cases where a job may hang or be killed before it returns its result."""

import logging

LOGGER = logging.getLogger("steplake")


def notice(text: str) -> None:
    LOGGER.warning("%s", text)
