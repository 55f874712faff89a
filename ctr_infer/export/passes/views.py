"""Makes each run of reshapes one node with a constant shape, and so each run of concatenations.

The exporter works out every shape from the inputs' own, in several nodes that each cost a small
request as much as a real one does.
"""

from collections.abc import Sequence

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from ctr_infer.export.passes.nodes import Nodes

_VIEWS = ("Reshape", "Squeeze", "Unsqueeze")
_AS_IN_THE_INPUT = 0


def merge_views(model: ir.Model) -> None:
    nodes = Nodes(model.graph, "views")
    for node in [each for each in model.graph if each.op_type in _VIEWS]:
        (view,), sources = node.outputs, _sources(node)
        if view.is_graph_output() or view.shape is None or view.shape.has_unknown_dim():
            continue
        if node.op_type != "Reshape":  # which is as cheap as can be already
            sources.pop()
        for source in sources:
            if source.shape == view.shape:
                view.replace_all_uses_with(source)
                break
            if source.shape and (shape := _constant_shape(source.shape, view.shape)):
                merged = nodes("Reshape", source, shape)
                merged.type, merged.shape = view.type, view.shape
                view.replace_all_uses_with(merged)
                break
    model.graph.sort()
    RemoveUnusedNodesPass()(model)


def merge_concatenations(model: ir.Model) -> None:
    """Which also spares a copy of the inner one's values."""
    for node in [each for each in model.graph if each.op_type == "Concat"]:
        parts = [part for each in node.inputs for part in _parts(each, node)]
        node.resize_inputs(len(parts))
        for place, part in enumerate(parts):
            node.replace_input_with(place, part)
    RemoveUnusedNodesPass()(model)


def _parts(value: ir.Value | None, outer: ir.Node) -> Sequence[ir.Value | None]:
    if value and (inner := value.producer()) and inner.op_type == "Concat":
        is_same_axis = inner.attributes.get_int("axis") == outer.attributes.get_int("axis")
        if is_same_axis and len(value.uses()) == 1:
            return inner.inputs
    return [value]


def _sources(node: ir.Node) -> list[ir.Value]:
    """The values that it is a view of, the earliest first."""
    source = node.inputs[0]
    assert source is not None
    before = source.producer()
    return [*(_sources(before) if before and before.op_type in _VIEWS else []), source]


def _constant_shape(source: ir.Shape, view: ir.Shape) -> list[int] | None:
    """There is one if each axis that varies stays in its place."""
    shape = []
    for place, axis in enumerate(view):
        if isinstance(axis, int) and axis:
            shape.append(axis)
        elif place < len(source) and source[place] == axis:
            shape.append(_AS_IN_THE_INPUT)
        else:
            return None
    return shape
