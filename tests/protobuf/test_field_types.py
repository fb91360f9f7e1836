"""Every scalar type, alone and repeated, whether or not a declared message has one yet."""

import random

import pytest
from google.protobuf import descriptor_pb2, message_factory
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.protobuf import pool
from exporter.protobuf.decode import decode
from exporter.protobuf.decode.plan import Plan
from tests.fuzz.decoder import assert_decoders_agree
from tests.fuzz.mutate import mutate
from tests.support.strategies import messages

Field = descriptor_pb2.FieldDescriptorProto
SCALARS = [kind for kind in Field.Type.values() if kind not in (Field.TYPE_GROUP, Field.TYPE_MESSAGE, Field.TYPE_ENUM)]


@pytest.fixture(scope="module", autouse=True)
def declared():
    """The usual messages, and some more."""
    files = pool.descriptor_set()
    file = files.file.add(name="more.proto", package="more", syntax="proto3")
    every = file.message_type.add(name="Every")
    for kind in SCALARS:
        every.field.add(name=f"one_{kind}", number=kind, type=kind, label=Field.LABEL_OPTIONAL)
        every.field.add(name=f"packed_{kind}", number=40 + kind, type=kind, label=Field.LABEL_REPEATED)
        loose = every.field.add(name=f"loose_{kind}", number=3000 + kind, type=kind, label=Field.LABEL_REPEATED)
        loose.options.packed = False
    file.message_type.add(name="Tree").field.add(name="child", number=1, type=Field.TYPE_MESSAGE, type_name="Tree")
    built = pool.build_pool(files)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pool, "_pool", lambda: built)
        patch.setattr(pool, "descriptor_set", lambda: type(files).FromString(files.SerializeToString()))
        yield message_factory.GetMessageClass(built.FindMessageTypeByName("more.Every"))


@settings(max_examples=40)
@given(st.data())
def test_values_come_back_and_the_decoders_agree_on_damage(draw):
    plan, message = Plan("more.Every", {"Every": range(4000)}), draw.draw(messages("more.Every"))
    encoded = message.SerializeToString()
    for path, rows in decode(plan, [encoded]).levels.items():
        for name, column in rows.columns.items():
            assert column.to_pylist() == (list(getattr(message, name)) if path else [getattr(message, name)])
    dice = random.Random(encoded)
    # Python turns a signalling NaN into a quiet one, so floats are left out of the digest.
    floats = {number + Field.TYPE_FLOAT for number in (0, 40, 3000)}
    plan = Plan("more.Every", {"Every": set(range(4000)) - floats})
    assert_decoders_agree(plan, [encoded, *(mutate(encoded, dice) for _ in range(20))])


def test_only_hashed_fields_count_in_the_digest(declared, decoder):
    variants = [{}, {"one_1": 2.5}, {"packed_1": [2.5]}, {"one_9": "text"}, {"one_3": 5}, {"one_2": 2.5}]
    encoded = [declared(**fields).SerializeToString() for fields in variants]
    *unhashed, number, single = decode(Plan("more.Every", {"Every": {2, 3}}), encoded).digests
    assert len(set(unhashed)) == 1
    assert len({unhashed[0], number, single}) == 3
    assert assert_decoders_agree(Plan("more.Every", {"Every": {2, 3}}), encoded) == 0


def test_a_message_that_holds_itself_is_refused():
    with pytest.raises(NotImplementedError, match=r"more\.Tree holds itself"):
        Plan("more.Tree", {})
