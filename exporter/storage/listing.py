"""List a filesystem that has real folders. fsspec's own walk leaves out those that it fails to list."""

from collections.abc import Callable, Iterator
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.asyn import AsyncFileSystem

from exporter.base.errors import MissingFileError

Info = dict[str, Any]


def has_own_find(fs: AbstractFileSystem) -> bool:
    if fs.async_impl:  # fsspec documents its coroutines under names with an underscore
        return getattr(type(fs), "_find", AsyncFileSystem._find) is not AsyncFileSystem._find
    return type(fs).find is not AbstractFileSystem.find


def walk(list_folder: Callable[[str], list[Info]], folder: str) -> Iterator[tuple[str, Info]]:
    try:
        listed = list_folder(folder)
    except MissingFileError:
        return
    for info in listed:
        if info["type"] != "directory":
            yield info["name"], info
        elif info["name"].strip("/") != folder.strip("/"):
            yield from walk(list_folder, info["name"].rstrip("/"))
