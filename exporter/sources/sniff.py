"""Tell what a file holds, and in which container and encoding, from its name and first bytes."""

import codecs
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from exporter import limits, wire
from exporter.errors import DamagedInputError, NotAnInputError
from exporter.messages import descriptor
from exporter.sources import device_lists, framing
from exporter.sources.file import HEAD_BYTES, SourceFile
from exporter.sources.kinds import KINDS, Kind
from exporter.sources.survey import SIGNATURES, survey
from exporter.sources.text import OLD_FIELD_NAMES, encoding_of


class Layout(NamedTuple):
    container: str  # events, tfrecord, delimited, binary, json, text or printed
    kind: str


EVENTS = Layout("events", "run_metadata")

_NO_INPUT_BY_NAME = (
    (r"^checkpoint$|\.(index|meta|ckpt|keras|h5|pt|pth|safetensors)$|\.data-\d+-of-\d+", "a checkpoint"),
    (r"^(saved_model|keras_metadata|fingerprint)\.pb(txt)?$", "part of a SavedModel"),
    (
        r"\.(kernel_stats|overview_page|input_pipeline|tensorflow_stats|op_stats\w*|hlo_proto)\.pb$"
        r"|\.memory_profile\.json(\.gz)?$",
        "a summary derived from a profile; the input is the .xplane.pb beside it",
    ),
    (r"\.(py|pyc|sh|md|ipynb|html|csv|tsv|png|jpe?g|npy|npz|pkl|parquet|sql|ya?ml|toml)$", "of another type"),
    (r"^\.|\.(tmp|partial|gstmp|crdownload)$|\.tempstate\d+$", "a hidden or temporary file"),
)
_PROMISING_NAME = re.compile(
    r"tfevents|\.xplane\.pb|^autotune_model_|run_?meta|step_?stats|^step[_-]?\d+\.pb$", re.IGNORECASE
)
_LOOK_ALIKES = {"GraphDef": "a graph (GraphDef)", "tfprof.ProfileProto": "a tfprof profile"}
_TEXT_LOOK_ALIKES = {
    "traceEvents": "a Chrome timeline",
    "displayTimeUnit": "a Chrome timeline",
    "node": "a graph",
}
# A text that opens with one of these is an input whatever follows.
_SURE_KEYS = {"stepstats", "devstats", "costgraph", "partitiongraphs", "functiongraphs", "sessionmetadata"}
# Otherwise it needs one of these, and nearly all its keys must be fields of the kind.
_TELLING_KEYS = {
    "device_attributes": {"devicetype"},
    "model": {"idcounter", "numelements", "processingtime", "nodeclass", "autotune"},
    "xspace": {"planes"},
    "node_exec_stats": {"allstartmicros", "allstartnanos", "timelinelabel"},
    "memory_stats": {"tempmemorysize", "persistentmemorysize", "persistenttensorallocids"},
    "model_node": {"numelements", "processingtime", "nodeclass", "autotune"},
}
_TEXT_KEY = re.compile(r"""\"(?:[^"\\\n]|\\.)*"|#.*|\b([A-Za-z_]\w*)\s*[:{<]""")
_JSON_KEY = re.compile(r'[{,]\s*"([^"\d-][^"]*)"\s*:')


def no_input_by_name(name: str) -> str | None:
    """Say what a file is, if its name alone shows that it is no input."""
    if name.startswith("events.out.tfevents.") and not name.endswith((".tmp", ".gstmp")):
        return None  # it ends with a host name, which may look like any extension
    return next((what for pattern, what in _NO_INPUT_BY_NAME if re.search(pattern, name)), None)


def sniff(file: SourceFile, wanted: Kind | None) -> Layout:
    """Return the layout, or raise NotAnInputError or DamagedInputError to say why there is none."""
    if file.name.endswith(".riegeli"):
        raise DamagedInputError("it is in the Riegeli format, which steplake cannot read; save it as .xplane.pb")
    head = file.head()
    is_whole = len(head) < HEAD_BYTES
    if "tfevents" in file.name and len(head) < framing.TFRECORD_HEADER.size:
        return EVENTS
    if ".tfrecord" in file.name and 0 < len(head) < framing.TFRECORD_HEADER.size:
        return Layout("tfrecord", "run_metadata")  # incomplete, and sniffed again when it has grown
    if not head:
        if file.named or _PROMISING_NAME.search(file.name):
            return Layout("binary", "run_metadata")  # what an untraced step serializes to
        raise NotAnInputError("it is empty")
    layout = None
    if framing.is_tfrecord(head):
        layout = _sniff_tfrecord(file, head, wanted)
    elif text := _as_text(head):
        layout = _sniff_text(text, file.named, wanted)
    if layout is None and not framing.is_tfrecord(head):
        candidates = {"binary": (memoryview(head), is_whole), "delimited": _first_delimited(head, is_whole)}
        layout = sniff_binary({name: found for name, found in candidates.items() if found}, wanted, file.named)
    if layout is None:
        raise _unrecognised(file, head, wanted)
    if wanted and file.named and layout.kind != wanted.name:
        raise DamagedInputError(f"it holds {KINDS[layout.kind].title}, but --kind says {wanted.title}")
    return layout


def _unrecognised(file: SourceFile, head: bytes, wanted: Kind | None) -> Exception:
    if what := no_input_by_name(file.name):
        return NotAnInputError(f"it is {what}")
    if "tfevents" in file.name:
        return DamagedInputError("the record at byte 0 has a bad checksum, so this is no intact event file")
    if head.count("\ufffd".encode()) > 8:
        cause = "it is full of U+FFFD, so a tool has saved it as text; copy it again in binary mode"
    elif wanted:
        cause = f"it does not parse as {wanted.title}"
    else:
        cause = "its content is no message that steplake knows; if it should be, say which with --kind"
    return DamagedInputError(cause) if _PROMISING_NAME.search(file.name) else NotAnInputError(cause)


def _sniff_tfrecord(file: SourceFile, head: bytes, wanted: Kind | None) -> Layout | None:
    if "tfevents" in file.name:
        return EVENTS
    at = size = 0
    while not size and framing.is_tfrecord(head[at:]):  # untraced steps are empty records
        size, _ = framing.TFRECORD_HEADER.unpack_from(head, at)
        at += framing.TFRECORD_HEADER.size + (0 if size else 4)
    record = memoryview(head)[at : at + size]
    if not record:
        return Layout("tfrecord", wanted.name if wanted else "run_metadata") if not size else None
    event = survey("Event", record, len(record) == size)
    if SIGNATURES["Event"](event) and not event.broken:
        return EVENTS
    return sniff_binary({"tfrecord": (record, len(record) == size)}, wanted, file.named)


def _first_delimited(head: bytes, is_whole: bool) -> tuple[memoryview, bool] | None:
    try:
        size, at = wire.read_varint(head, len(head) - len(head.lstrip(b"\0")))
    except wire.WireError:
        return None
    record = memoryview(head)[at : at + size]
    return (record, is_whole or len(record) == size) if size <= limits.MESSAGE_BYTES else None


def sniff_binary(candidates: dict[str, tuple[memoryview, bool]], wanted: Kind | None, named: bool) -> Layout | None:
    """Choose among containers, each given with its first message, and among kinds."""
    recognised: dict[Layout, int] = {}
    parses_as_wanted = None
    for container, (data, is_whole) in candidates.items():
        for kind in KINDS.values():
            for proto in kind.protos if not kind.lone or kind is wanted else ():
                found, layout = survey(proto, data, is_whole), Layout(container, kind.name)
                if SIGNATURES[proto](found) and found.unknown * 4 <= found.fitting:
                    recognised[layout] = found.fitting - 4 * found.unknown - 4 * found.broken
                    if found.is_clean and found.fitting > 40 and not wanted:
                        return layout
                if kind is wanted and found.is_clean and found.fitting:
                    parses_as_wanted = parses_as_wanted or layout
    if parses_as_wanted and (named or not recognised):
        return parses_as_wanted
    best = [layout for layout, score in recognised.items() if score == max(recognised.values())]
    if len({layout.kind for layout in best}) > 1 and not parses_as_wanted:
        titles = " or ".join(KINDS[layout.kind].title for layout in best)
        raise DamagedInputError(f"it could be {titles}; say which with --kind")
    if best:
        return parses_as_wanted if parses_as_wanted in best else best[0]
    for data, is_whole in candidates.values():
        for proto, what in _LOOK_ALIKES.items():
            if SIGNATURES[proto](found := survey(proto, data, is_whole)) and not found.broken:
                raise NotAnInputError(f"it is {what}")
        for kind in KINDS.values():
            if kind.lone and not wanted and any(SIGNATURES[p](survey(p, data, is_whole)) for p in kind.protos):
                raise NotAnInputError(f"it may be a lone {kind.title}; if so, give --kind {kind.name}")
    return None


def _as_text(head: bytes) -> str | None:
    text = codecs.decode(head, encoding_of(head), "replace")
    # Logs hold colour codes and backspaces, and damage may lie further on; protobuf shows at once.
    return None if re.search(r"[\x00-\x06\x0e-\x19]", text[:256]) else text


def _plain(key: str) -> str:
    return key.replace("_", "").lower()


_OLD_KEYS = {_plain(old): _plain(new) for old, new in OLD_FIELD_NAMES.items()}


@cache
def _field_names(kind: Kind) -> tuple[frozenset[str], frozenset[str]]:
    """Return the names of a kind's own fields, and of those at any depth."""
    seen: set[Any] = set()

    def walk(message: Any) -> Iterator[str]:
        seen.add(message)
        for field in message.fields:
            yield _plain(field.name)
            if field.message_type and field.message_type not in seen:
                yield from walk(field.message_type)

    roots = [descriptor(proto) for proto in kind.protos]
    own = frozenset(_plain(field.name) for root in roots for field in root.fields)
    return own, frozenset(name for root in roots for name in walk(root))


def _unquoted(text: str) -> str:
    """Undo enough of the escaping of JSON saved as a string for its keys to show."""
    return re.sub(r"\\[nrt]", " ", text).replace('\\"', '"')


def _sniff_text(text: str, named: bool, wanted: Kind | None) -> Layout | None:
    if device_lists.OPENING.search(text):
        return Layout("printed", "device_attributes")
    opening = text.lstrip()[:1]
    if opening in ("{", "[", '"'):
        container, keys = "json", _JSON_KEY.findall(_unquoted(text))
    else:
        container, keys = "text", [key for key in _TEXT_KEY.findall(text) if key]
    if not keys:
        return Layout("json", "run_metadata") if named and text.split() == ["{}"] else None
    if keys[0] in _TEXT_LOOK_ALIKES:
        raise NotAnInputError(f"it is {_TEXT_LOOK_ALIKES[keys[0]]}")
    names = [_OLD_KEYS.get(name, name) for name in map(_plain, keys)]
    distinct = set(names)
    for kind in sorted(KINDS.values(), key=lambda kind: kind is not wanted):
        own, nested = _field_names(kind)
        if names[0] not in own:
            continue
        fits = len(distinct & nested) >= 0.8 * len(distinct)
        # An array of look-alike objects is more often someone's notes than a dump.
        telling = not distinct.isdisjoint(_TELLING_KEYS.get(kind.name, ())) and (named or opening != "[")
        if names[0] in _SURE_KEYS or (fits and (telling or kind is wanted)):
            return Layout(container, kind.name)
    return None
