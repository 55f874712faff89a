"""Stops a runtime from turning `(x - a) * b` into `x * b - a * b`, as OpenVINO does.

Where `b` is large and `x` is `a`, the result is then rounding error. That is the case of a
number that equals several of its training quantiles, as a small integer does.
"""

import numpy as np
import onnx_ir as ir

from ctr_infer.export.passes.nodes import Nodes

_LARGEST = np.float32(3e38)


def guard_differences(graph: ir.Graph) -> None:
    """Puts a clip, which changes no finite result, between the two steps."""
    nodes = Nodes(graph, "differences")
    for product in [node for node in graph if _is_by_constant(node, "Mul")]:
        difference = product.inputs[0]
        if difference and _is_by_constant(difference.producer(), "Sub"):
            product.replace_input_with(0, nodes("Clip", difference, -_LARGEST, _LARGEST))
    graph.sort()


def _is_by_constant(node: ir.Node | None, kind: str) -> bool:
    operand = node.inputs[1] if node is not None and node.op_type == kind else None
    return operand is not None and operand.is_initializer() and operand.dtype == ir.DataType.FLOAT
