"""Keep credentials out of messages and of the lake."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_SECRET_NAME = re.compile(r"key|secret|token|pass|credential|auth|connection_string|sas", re.IGNORECASE)


def redact(text: str, has_query: bool = True) -> str:
    """Remove user names, passwords and signed query strings from the URLs in a text."""
    text = re.sub(r"(?<=://)(?:[^/\s]*|[^/:\s]+:(?!\d*/|:)[^@\s]*)@", "", text)  # a secret may hold slashes
    return re.sub(r"(https?://[^\s?]*)\?\S*|(://[^\s?]*)\?\w+=\S*", r"\1\2", text) if has_query else text


def secrets_in(url: str, options: Mapping[str, Any]) -> list[str]:
    """Return the secrets in a URL and its options, to be masked if a filesystem quotes them in an error."""
    return [*_secret_options(options), *re.findall(r"://[^/:\s]*:([^@\s]{4,})@", url)]


def _secret_options(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secret_options(value)
        elif isinstance(value, str) and len(value) >= 4 and _SECRET_NAME.search(name):
            yield value
