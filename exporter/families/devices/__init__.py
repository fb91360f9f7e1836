"""Device lists: the hardware that a TensorFlow process saw."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from exporter.families.definition import Family, Hints
from exporter.families.device_names import short_names
from exporter.families.devices import printed
from exporter.families.inputs import InputKind, Printout, Shape
from exporter.families.message import Message

if TYPE_CHECKING:
    from exporter.tables.builder import Builder


class DevicesFamily(Family):
    name = "device_attributes"
    root = "DeviceAttributes"
    kinds = (
        InputKind(
            "device_attributes",
            "DeviceAttributes",
            (Shape(root, lambda found: found.text("name").startswith("/") and found.has("device_type")),),
            telling_keys=("device_type",),
            printout=Printout(printed.OPENING.search, printed.in_lists),
            read_text=printed.one_after_another,
        ),
    )
    hashed = {
        "DeviceAttributes": {1, 2, 4, 5, 6, 7, 8},
        "DeviceLocality": {1, 2, 3},
        "LocalLinks": {1},
        "InterconnectLink": {1, 2, 3},
    }
    hints = Hints(first_view="device_inventory")

    def provide(self, builder: "Builder", messages: Sequence[Message]) -> None:
        from exporter.tables.arrays import map_text

        builder.provide("", device=map_text(builder.field("", "name"), lambda raw: short_names((raw,))[0]))


FAMILY = DevicesFamily()
