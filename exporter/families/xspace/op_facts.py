"""Static facts about XLA ops, from the profile's stored programs and from a TPU's metadata."""

import re
from collections import defaultdict
from functools import cached_property, lru_cache
from typing import Any

from exporter.families.xspace import hlo
from exporter.families.xspace.kinds import Kinds
from exporter.families.xspace.outline import Outline
from exporter.protobuf import wire

_TEXTS, _NUMBERS = ("hlo_category", "tf_op", "source", "shape_with_layout"), ("program_id", "flops", "bytes_accessed")
_BREAKDOWN, _HBM, _ALL_SPACES = "memory_access_breakdown", 1, 2**31 - 1
_MOST_UPDATES = 16  # limits a chain of -update ops, which may form a cycle in a damaged profile
_FIGURES = {"hlo_category", "flops", "bytes_accessed", "source", "shape_with_layout"}
_OF_PROGRAM = ("in_entry", "phase", "layer", "product_phase", "product_layer", "loop_trips", "precision")
_LOOPS = ("while", "conditional", "call")


@lru_cache(maxsize=4096)
def split_module(name: str) -> tuple[str, int | None]:
    """Split a name such as jit_f(123) into the module and the program id."""
    match = re.search(r"\(([0-9]{1,38})\)$", name)
    return (name[: match.start()], int(match[1]) % 2**64) if match else (name, None)


def core_op_name(name: str | None, display_name: str | None) -> str | None:
    """Return a TPU op's name. The event's name is the whole instruction: %fusion.3 = f32[8] fusion(...)."""
    return display_name or (name and re.split(r"\s", name.removeprefix("%"), maxsplit=1)[0])


class OpFacts:
    def __init__(self, outline: Outline, kinds: Kinds) -> None:
        self._outline = outline
        self.of_metadata = defaultdict[tuple[int, int], dict[str, Any]](dict)
        values = ("int64_value", "uint64_value", "ref_name", "str_value")
        columns = "plane_index", "event_metadata_id", "name", *values
        for plane, key, name, signed, unsigned, referred, text in outline.rows(
            "xplane_metadata_stats", *columns, named=_TEXTS + _NUMBERS
        ):
            text, number = text if referred is None else referred, unsigned if signed is None else signed
            if name == "program_id":
                number = int(text) if number is None and re.fullmatch(r"-?[0-9]{1,38}", text or "") else number
                number = None if number is None else number % 2**64
            self.of_metadata[plane, key][name] = text if name in _TEXTS else number
        for plane, key, data in outline.rows("xplane_metadata_stats", *columns[:2], "bytes_value", named=(_BREAKDOWN,)):
            self.of_metadata[plane, key]["hbm_bytes"] = None if data is None else _hbm_bytes(data)
        # TPU ops have their program id in their metadata; other ops have it in each event.
        ran = {kind.stats["program_id"] % 2**64 for kind in kinds.among(kinds.has("program_id"))}
        on_tpu = (stats for (plane, _), stats in self.of_metadata.items() if "/TPU:" in outline.planes[plane][1])
        self.programs = hlo.stored_programs(outline, ran | {stats.get("program_id") or 0 for stats in on_tpu})

    @cached_property
    def modules(self) -> dict[int | None, str]:
        names = {name for name in self._outline.names.values() if name and name[-1] == ")" and name[0] not in "%$"}
        found = sorted((split_module(name) for name in names if len(name.split()) == 1), key=lambda pair: pair[0])
        return {program_id: module for module, program_id in reversed(found) if program_id is not None and module}

    @cached_property
    def _of_tpu(self) -> dict[tuple[int | None, str | None], dict[str, Any]]:
        found = defaultdict[tuple[int | None, str | None], dict[str, Any]](dict)
        for key, stats in self.of_metadata.items():
            if not _FIGURES.isdisjoint(stats):
                name, display_name = self._outline.metadata[key]
                begun_by = re.search(r"%([\w.-]+)\)", re.split(r"-(?:done|update)\(", f"{name}-done(", maxsplit=1)[1])
                own = stats | {"tf_op": scope_of(stats), "begun_by": begun_by and begun_by[1]}
                merged = found[stats.get("program_id"), core_op_name(name, display_name)]
                for stat, value in own.items():
                    if value is not None and value != "" and (isinstance(value, str) or 0 <= value < 2**63):
                        merged[stat] = max(value, merged.get(stat, value))
        return found

    def instruction(self, program_id: int | None, op_name: str | None) -> dict[str, Any]:
        return self.programs.instructions.get(program_id, {}).get(op_name or "", {})

    def of(self, program_id: int | None, op_name: str | None) -> dict[str, Any]:
        """Return fields of Op."""
        stored = self.instruction(program_id, op_name)
        tpu = self._of_tpu.get((program_id, op_name), {})
        if not stored and not tpu:
            return {}
        category, opcode = tpu.get("hlo_category"), stored.get("opcode")
        shape = tpu.get("shape_with_layout") and re.sub(r"\{[^{}]*\}", "", tpu["shape_with_layout"])
        # A loop's FLOPs and bytes are already counted in the ops inside it.
        figures = () if category in _LOOPS else ("flops", "bytes_accessed", "hbm_bytes")
        if "custom" in (category or "") and not tpu.get("flops"):  # a TPU gives 0 for a kernel whose cost it lacks
            tpu = tpu | {"flops": stored.get("flops")}
        return {name: tpu.get(name, stored.get(name)) for name in figures} | {
            "compiled_from": stored.get("framework_name") or tpu.get("tf_op"),
            "source_line": stored.get("source_line") or tpu.get("source"),
            "shape": stored.get("shape", shape),
            "opcode": category if opcode is None else opcode,
            "multiplies": _multiplies(category) if opcode is None else stored.get("multiplies"),
            **{name: stored.get(name) for name in _OF_PROGRAM},
            **dict(zip(("collective_bytes", "group_size"), stored.get("exchange") or (), strict=False)),
            "begun_by": self._start_of(program_id, op_name),
        }

    def _start_of(self, program_id: int | None, op_name: str | None) -> str | None:
        """Return the name of the -start op behind a -done op, following any -update ops between them."""
        seen = [op_name]
        while True:
            stored = self.instruction(program_id, seen[-1])
            if stored.get("opcode", "").endswith(("-done", "-update")):
                before = next(iter(stored["operands"]), None)
            else:
                before = self._of_tpu.get((program_id, seen[-1]), {}).get("begun_by")
            if before is None or len(seen) > _MOST_UPDATES:
                return seen[-1] if len(seen) > 1 else None
            seen.append(before)


def _hbm_bytes(breakdown: bytes) -> int | None:
    """Return the HBM bytes of a memory access breakdown, or None if any entry's memory space is unknown.

    Each entry has its memory space in field 2, where 0 means unknown, and its bytes in field 3.
    """
    try:
        entries = [dict(wire.fields(entry)) for entry in wire.children(memoryview(breakdown), 1)]
    except wire.WireError:
        return None
    sizes = [size for entry in entries if entry.get(2) == _HBM and isinstance(size := entry.get(3, 0), int)]
    return sum(sizes) if all(entry.get(2, 0) not in (0, _ALL_SPACES) for entry in entries) else None


def scope_of(stats: dict[str, Any]) -> str | None:
    return re.sub(r":[^:/]*$", "", stats.get("tf_op") or "") or None


def _multiplies(category: str | None) -> bool | None:
    if category is None or re.search("convolution|output fusion|^dot", category):
        return True if category else None
    return None if "custom" in category or category in ("fusion", *_LOOPS) else False
