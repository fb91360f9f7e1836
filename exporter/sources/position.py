"""How far a source has been read and how that went: what the log remembers of each file."""

import hashlib
from dataclasses import dataclass

from exporter.sources.file import SourceFile

FINGERPRINT_BYTES = 256


@dataclass
class Position:
    size: int = 0
    version: str = ""
    head: str = ""  # fingerprint of the first bytes
    kind_option: str | None = None  # the --kind in force, which may change the outcome
    status: str = "partial"  # or ok, incomplete, no_timings, skipped, failed
    message: str = ""
    container: str = ""
    kind: str = ""
    offset: int = 0  # where to go on from; 0 if the file can only be read whole
    anchor: str = ""  # fingerprint of the bytes just before `offset`
    records: int = 0
    messages: int = 0
    exported: int = 0  # messages that held something
    step_from_name: bool = False  # its first message was once its only one
    refusal: str = ""  # about a record before `offset`, which will not be read again

    def is_current(self, file: SourceFile, kind_option: str | None) -> bool:
        """Say whether reading the file again would find nothing new."""
        if (self.size, self.version) != (file.info.size, file.info.version) or self.status == "partial":
            return False
        if self.status == "skipped" and file.named:
            return False
        return self.kind_option == kind_option or self.status in ("ok", "incomplete")

    def begins_like(self, file: SourceFile) -> bool:
        return self.size > 0 and self.head == fingerprint(file.fetch(0, min(self.size, FINGERPRINT_BYTES)))


def fingerprint(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()
