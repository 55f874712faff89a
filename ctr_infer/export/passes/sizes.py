"""Lets a GPU compute with the size of an axis, as in `lengths.clamp(max=T)`, without a copy.

onnxruntime works sizes out on the host, and copies to the GPU any that meets a tensor. A graph
with such a copy cannot be captured. But `Range` takes its bounds from the host and writes on the
GPU, so the size is passed through a range that holds only itself.
"""

import functools

import onnx_ir as ir

from ctr_infer.export.passes.nodes import Nodes

_FROM_SIZES_TO_TENSORS = {"ConstantOfShape", "Expand", "Range"}
_ARITHMETIC = {"Add", "Clip", "Div", "Max", "Min", "Mod", "Mul", "Sub"}
_ARITHMETIC |= {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}


def pass_sizes_through_ranges(graph: ir.Graph) -> None:
    nodes = Nodes(graph, "sizes")

    @functools.cache
    def on_device(size: ir.Value) -> ir.Value:
        return nodes("Squeeze", nodes("Range", size, nodes("Add", size, 1), 1), [0])

    sizes: set[ir.Value] = set()
    for node in list(graph):
        varying = [each for each in node.inputs if each and each.const_value is None]
        if node.op_type == "Shape" or sizes.issuperset(varying):
            if node.op_type not in _FROM_SIZES_TO_TENSORS:
                sizes.update(node.outputs)
        elif node.op_type in _ARITHMETIC:
            for place, each in enumerate(node.inputs):
                if each in sizes and each.shape == () and each.dtype == ir.DataType.INT64:
                    node.replace_input_with(place, on_device(each))
    graph.sort()
