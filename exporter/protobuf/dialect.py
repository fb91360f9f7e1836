"""How one message may be written in text format or JSON."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from exporter.protobuf.pool import message_class


@dataclass(frozen=True, eq=False)
class Dialect:
    protos: tuple[str, ...]  # the message types to try, newest first
    renamed: Mapping[str, str] = field(default_factory=dict)  # maps old field names to current ones
    ignored: tuple[str, ...] = ()  # top-level fields to skip; any other unknown field is an error

    def parse(self, fill: Callable[[Any], object], failures: tuple[type[Exception], ...]) -> Any:
        """Return a message of the first type that parses. If none does, raise the error of the one that parsed most."""
        errors = []
        for proto in self.protos:
            message = message_class(proto)()
            try:
                fill(message)
            except failures as error:
                errors.append((message.ByteSize(), error))
            else:
                return message
        raise max(errors, key=lambda pair: pair[0])[1]
