import pytest

import exporter
from tests.support import data
from tests.support.lakes import rows, steps_in


def test_messages_and_bytes_are_committed_on_flush(lake):
    message = data.RunMetadata.FromString(data.small_step(1))
    with exporter.Writer(lake, "train") as writer:
        for form in (message, message.step_stats, data.small_step(1)):
            writer.add(form, 1)
        message.Clear()  # a training loop reuses its RunMetadata
        assert steps_in(lake) == []
        writer.flush()
        assert steps_in(lake) == [1]
        writer.add((data.DATA / "devices/device_0.pb").read_bytes())
        writer.add(b"\x08\x07", 2, kind="memory_stats")
    assert rows(lake, "SELECT kind, step FROM traces ORDER BY step") == [
        ("step_stats", 1),
        ("step_stats", 2),
        ("device_attributes", None),
    ]


def test_it_flushes_by_itself_and_beside_another_writer(lake):
    one, other = (exporter.Writer(lake, "train", flush_seconds=0) for _ in range(2))
    for writer, step in ((one, 1), (other, 2), (one, 2), (one, 3)):
        writer.add(data.small_step(step), step)
    assert steps_in(lake) == [1, 2, 3]


def test_mistakes_are_named_and_cost_no_other_step(lake):
    writer = exporter.Writer(lake, "train")
    with pytest.warns(UserWarning, match="no timings"):
        writer.add(data.RunMetadata(), 1)
    for arguments, cause in (
        ((data.small_step(1),), "needs a step"),
        (("text", 1), "cannot export a str"),
        ((b"\xff", 1), "no message"),
    ):
        with pytest.raises(exporter.SteplakeError, match=cause):
            writer.add(*arguments)
    writer.add(data.small_step(1).replace(b"op1", b"op\xff"), 1, kind="run_metadata")
    writer.add(data.small_step(2), 2)
    with pytest.raises(exporter.SteplakeError, match="corrupt"):
        writer.close()
    assert steps_in(lake) == [2]
