import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.base import limits
from exporter.families.definition import ParsingFamily
from exporter.families.registry import FAMILIES
from exporter.protobuf import wire
from exporter.protobuf.decode import decode, decoder_name
from tests.fuzz.decoder import assert_decoders_agree, fuzz
from tests.support import data
from tests.support.strategies import messages

PLAN = FAMILIES["step_stats"].plan
GOOD = data.stats([data.node("a", 0, 1)]).SerializeToString()


def test_the_c_decoder_is_compiled():
    assert decoder_name() == "c"


@pytest.mark.parametrize(
    "family", [one for one in FAMILIES.values() if not isinstance(one, ParsingFamily)], ids=lambda one: one.name
)
@settings(max_examples=60)
@given(st.data())
@pytest.mark.quick_cases(1)
def test_decoders_agree_on_random_messages(family, draw):
    batch = [message.SerializeToString() for message in draw.draw(st.lists(messages(family.root), max_size=3))]
    assert assert_decoders_agree(family.plan, batch) == 0


@pytest.mark.parametrize("nodes", [(64, 1), (65, 200, 0, 63)])
def test_counted_rows_find_room_beside_those_of_other_messages(nodes, monkeypatch):
    monkeypatch.setattr(limits, "COUNT_ROWS_FIRST_FROM_BYTES", 10 * len(GOOD))
    batch = [data.stats([data.node(f"op{n}", n, 1) for n in range(count)]).SerializeToString() for count in nodes]
    assert assert_decoders_agree(PLAN, [*batch, batch[0][:-1], *batch]) == 1


@pytest.mark.slow
def test_decoders_agree_on_damaged_messages():
    tried, refused = fuzz(seed=1, keep_going=lambda tried: tried < 4000)
    assert 0.2 * tried < refused < 0.95 * tried


@pytest.mark.parametrize(
    "corrupt",
    [
        GOOD[:-1],
        b"\x0a\xff\xff\xff\xff\x0f",
        b"\x00\x00",
        b"\x0f",
        b"\x10" + b"\xff" * 10 + b"\x01",
        wire.wrap(1, wire.wrap(1, b"\xed\xa0\x80")),
        wire.wrap(1, wire.wrap(3, b"\x08\x01") * 2),
        b"\x13" * 5000 + b"\x14" * 5000,
    ],
    ids=["cut", "huge length", "field 0", "wire type 7", "long varint", "not UTF-8", "repeated key", "deep groups"],
)
def test_a_corrupt_message_is_refused_and_leaves_no_rows(decoder, corrupt):
    decoded = decode(PLAN, [GOOD, GOOD + corrupt, GOOD])
    assert list(decoded.refusals) == [1]
    assert decoded.levels["dev_stats.node_stats"].parents.to_pylist() == [0, 1]
    assert decoded.digests[0] == decoded.digests[1]


def test_the_digest_ignores_map_order_and_unknown_fields(decoder):
    one, two = (wire.wrap(3, bytes([8, key]) + wire.wrap(2, name)) for key, name in ((1, b"a"), (2, b"b")))
    forms = [wire.wrap(1, one + two), wire.wrap(1, two + one), wire.wrap(1, one + two) + wire.wrap(20, b"new")]
    assert len(set(decode(PLAN, forms).digests)) == 1


def test_the_digest_tells_similar_messages_apart(decoder):
    a, b = {"node_name": "a"}, {"node_name": "b"}
    variants = [[a, b], [b, a], [a], [a, {}], [a | {"memory_stats": {}}], [{"timeline_label": "a"}]]
    variants += [[{"all_start_micros": -1}], [{"scheduled_micros": -1}]]
    digests = decode(PLAN, [data.stats(nodes).SerializeToString() for nodes in variants]).digests
    assert len(set(digests)) == len(variants)
