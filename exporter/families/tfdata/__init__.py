"""tf.data models: snapshots of an input pipeline. All their columns are plain fields."""

from exporter.families.definition import Family, Hints
from exporter.families.inputs import FileRules, InputKind, Shape
from exporter.families.tfdata import nested
from exporter.protobuf.survey import Survey

_NODE_KEYS = ("num_elements", "processing_time", "node_class", "autotune")


def _is_nested_model(found: Survey) -> bool:
    return found.has("output.id") and found.text("output.name").isidentifier()


def _is_node(found: Survey) -> bool:
    return found.is_clean and found.has("id", "name")


class TfDataFamily(Family):
    name = "model"
    root = nested.FLAT_MODEL
    kinds = (
        InputKind(
            "model",
            "ModelProto",
            (
                Shape(root, lambda found: found.has("nodes.value.id", "nodes.value.name")),
                Shape(nested.NESTED_MODEL, _is_nested_model, nested.to_flat),
            ),
            nested.flat_model,
            telling_keys=("id_counter", *_NODE_KEYS),
        ),
        InputKind(
            "model_node",
            "ModelProto.Node",
            (Shape(nested.FLAT_NODE, _is_node), Shape(nested.NESTED_NODE, _is_node, nested.to_flat)),
            nested.model_of_node,
            lone=True,
            telling_keys=_NODE_KEYS,
        ),
    )
    hashed = {
        "ModelProto": range(1, 8),
        "ModelProto.Node": range(1, 18),
        "ModelProto.Node.Parameter": range(1, 7),
        "ModelProto.OptimizationParams": range(1, 5),
    }
    hints = Hints(first_view="tfdata_bottlenecks")
    has_step = True
    files = FileRules(names=r"^autotune_model_")


FAMILY = TfDataFamily()
