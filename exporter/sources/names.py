"""Tell from a file's name whether it may be an input, and its step."""

import re

from exporter.families.registry import FAMILIES, KINDS, LOOK_ALIKES

_NO_INPUT = (
    (r"^checkpoint$|\.(index|meta|ckpt|keras|h5|pt|pth|safetensors)$|\.data-\d+-of-\d+", "a checkpoint"),
    (r"^(saved_model|keras_metadata|fingerprint)\.pb(txt)?$", "part of a SavedModel"),
    *((other.file_names, other.what) for other in LOOK_ALIKES if other.file_names),
    (r"\.(py|pyc|sh|md|ipynb|html|csv|tsv|png|jpe?g|npy|npz|pkl|parquet|sql|ya?ml|toml)$", "of another type"),
    (
        r"^\.|\.(tmp|part|partial|filepart|gstmp|crdownload|download|_COPYING_)$|\.tempstate\d+$",
        "a hidden or temporary file",
    ),
)
ARCHIVE_ENDING = re.compile(r"\.(zip|tar|tgz|tar\.gz|tar\.zst)$", re.IGNORECASE)
_PROMISING = re.compile("|".join(f.files.names for f in FAMILIES.values() if f.files.names), re.IGNORECASE)
_ENVELOPES = [kind.envelope for kind in KINDS.values() if kind.envelope]


def no_input_by_name(name: str) -> str | None:
    """Return a description of the file if its name alone shows that it is not an input, or else None."""
    if any(name.startswith(e.file_prefix) for e in _ENVELOPES) and not name.endswith((".tmp", ".gstmp")):
        return None
    return next((what for pattern, what in _NO_INPUT if re.search(pattern, name)), None)


def promises_input(name: str) -> bool:
    return _PROMISING.search(name) is not None


def is_streamed(name: str) -> bool:
    """Say whether a file's name shows that it is read record by record, in bounded memory."""
    return any(mark in name for mark in (".tfrecord", ".jsonl", ".riegeli", *(e.file_mark for e in _ENVELOPES)))


def may_be_trace(path: str) -> bool:
    """Return whether a path looks like a trace. This loose test notices a folder of sources given as the lake."""
    return path.endswith((".pb", ".pbtxt", ".tfrecord", ".trace.json", ".trace.json.gz")) or any(
        e.file_mark in path for e in _ENVELOPES
    )


def step_in(text: str) -> int | None:
    """Return the number after "step" in a name or a tag, or else the last number in it."""
    numbers = re.findall(r"step[\s_\-:=#./]*([0-9]+)", text, re.IGNORECASE) or re.findall(r"[0-9]+", text)
    return int(numbers[-1]) if numbers and len(numbers[-1]) <= 18 else None
