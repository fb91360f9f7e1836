"""List a filesystem that has real folders. fsspec's own walk leaves out those that it fails to list."""

from collections.abc import Iterator
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.asyn import AsyncFileSystem


def find(fs: AbstractFileSystem, top: str) -> dict[str, dict[str, Any]]:
    if fs.async_impl:
        walks_folders = getattr(type(fs), "_find", AsyncFileSystem._find) is AsyncFileSystem._find
    else:
        walks_folders = type(fs).find is AbstractFileSystem.find
    return dict(_walk(fs, top) if walks_folders else fs.find(top, detail=True))


def _walk(fs: AbstractFileSystem, folder: str) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        listed = fs.ls(folder, detail=True)
    except FileNotFoundError:
        return
    for info in listed:
        if info["type"] != "directory":
            yield info["name"], info
        elif info["name"].strip("/") != folder.strip("/"):
            yield from _walk(fs, info["name"].rstrip("/"))
