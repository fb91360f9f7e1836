"""A generated file, such as a report or a timeline."""

from typing import TypedDict

from exporter.storage.filesystem import Location, Options, Storage


class Document(TypedDict):
    content: str
    output: str | None  # where it was written, without any credentials
    warnings: list[str]


def deliver(content: str, output: Location | None, options: Options | None, warnings: list[str]) -> Document:
    if output is None:
        return Document(content=content, output=None, warnings=warnings)
    storage = Storage(output, options)
    storage.call("", lambda path: storage.fs.pipe_file(path, content.encode()))
    return Document(content=content, output=storage.label, warnings=warnings)
