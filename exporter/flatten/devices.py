"""The columns of DeviceAttributes tables that are not plain proto fields."""

from exporter.flatten.arrays import map_text
from exporter.flatten.builder import Builder
from exporter.flatten.device_names import short_names


def provide(builder: Builder) -> None:
    builder.provide("", device=map_text(builder.field("", "name"), lambda raw: short_names((raw,))[0]))
