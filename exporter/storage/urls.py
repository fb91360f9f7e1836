"""Turn a path or URL into an fsspec filesystem and a path on it."""

import re
import secrets
from collections.abc import Mapping
from typing import Any

import fsspec

_WRAPPER = re.compile(r"(zip|tar|libarchive|dir|reference|dask|cached|\w+cache)(://|$)")


def chain(url: str) -> list[str]:
    """Split a URL such as zip://train::a.zip into its parts. Any other `::` belongs to a name."""
    first, *others = url.split("::")
    parts = [first]
    for part in others:
        if _WRAPPER.match(parts[-1]) or re.match(r"[\w+-]+://", part):
            parts.append(part)
        else:
            parts[-1] += f"::{part}"
    return parts


def open_filesystem(url: str, options: Mapping[str, Any]) -> tuple[Any, str]:
    """Return a URL's filesystem and path. fsspec splits at every `::`, so any inside a name is hidden from fsspec."""
    parts, stand_in = chain(url), secrets.token_hex(8)
    if len(parts) == 1:
        url = url.replace("::", stand_in)
    fs, root = fsspec.core.url_to_fs(url, **options)
    while fs.protocol == "dir":
        # dir::URL names its root twice; dir://sub::URL names a path below it.
        is_root = root.strip("/") == fs.path.strip("/")
        fs, root = fs.fs, fs.path if is_root else fs.fs.sep.join([fs.path, root])
    return fs, root.replace(stand_in, "::")
