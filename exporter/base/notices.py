"""What cannot wait for a job's result, since the job may hang or be killed first."""

import logging

LOGGER = logging.getLogger("steplake")


def notice(text: str) -> None:
    LOGGER.warning("%s", text)
