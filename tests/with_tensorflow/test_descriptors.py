import subprocess
import sys

import pytest
from google.protobuf import descriptor_pool
from tensorflow.compiler.xla.service import hlo_pb2
from tensorflow.core.framework import device_attributes_pb2, model_pb2  # noqa: F401
from tensorflow.tsl.profiler.protobuf import xplane_pb2  # noqa: F401

from exporter.families.definition import ParsingFamily
from exporter.families.registry import FAMILIES
from exporter.protobuf.pool import descriptor, is_repeated
from tests.support.data import EXAMPLES

ROOTS = [family.root for family in FAMILIES.values() if not isinstance(family, ParsingFamily)]
ADDED = {
    "tensorflow.data.model.ModelProto.collect_resource_usage",
    "xla.CollectiveDeviceListProto.iota_replica_group_list",
}


def facts(field):
    enum = field.enum_type and {value.name: value.number for value in field.enum_type.values}
    oneof = field.containing_oneof and field.containing_oneof.name
    return field.number, field.type, is_repeated(field), field.json_name, oneof, field.GetOptions().deprecated, enum


def compare(ours, theirs, is_complete):
    fields = [field for field in ours.fields if field.full_name not in ADDED]
    assert not is_complete or {field.name for field in fields} == set(theirs.fields_by_name)
    for field in fields:
        other = theirs.fields_by_name[field.name]
        assert facts(field)[: None if is_complete else 4] == facts(other)[: None if is_complete else 4], field.full_name
        if field.message_type not in (None, ours):
            compare(field.message_type, other.message_type, is_complete)


@pytest.mark.parametrize("name", [*ROOTS, "RunMetadata", "Event"])
def test_descriptors_equal_tensorflows_field_by_field(name):
    theirs = descriptor_pool.Default().FindMessageTypeByName(f"tensorflow.{name}")
    compare(descriptor(name), theirs, is_complete=name in ROOTS)


def test_the_hlo_fields_equal_xlas():
    compare(descriptor("xla.HloProto"), hlo_pb2.HloProto.DESCRIPTOR, is_complete=False)


@pytest.mark.parametrize("order", [1, -1])
def test_it_imports_beside_tensorflow_in_either_order(order, lake):
    steps = [
        "import tensorflow as tf; tf.ones([2]).numpy()",
        f"import exporter; exporter.export('{EXAMPLES}', '{lake}')",
    ]
    check = f"print(exporter.connect('{lake}').sql('SELECT count(*) FROM step_summary').fetchall())"
    assert (
        subprocess.check_output([sys.executable, "-c", "\n".join([*steps[::order], check])], text=True) == "[(16,)]\n"
    )
