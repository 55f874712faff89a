"""Keeps a graph right in runtimes that compute int64 in 32 bits, as OpenVINO does on a CPU.

There an input keeps only its low 32 bits, and `Mod` rounds its operand to float32. But a `Cast` of
the input itself to float sees all 64. So beside each value that an input flows into we carry a
rough copy in float, and use it to correct the operators for which the high bits matter:

    a comparison   reads the value pushed to the side on which it overflowed
    Mod            reads it less a multiple of the divisor, which leaves a small number

With real 64-bit integers neither changes a result.
"""

from typing import cast

import numpy as np
import onnx_ir as ir

from ctr_infer.export.passes.nodes import Nodes
from ctr_infer.schema import NO_TIME

_FIRST, _ALL = slice(1), slice(None)
# Operators whose low bits are right even on overflow, and which of their inputs flow through.
_CARRIERS = {"Where": slice(1, 3), "Pad": slice(0, 3, 2), "Concat": _ALL, "Add": _ALL, "Sub": _ALL}
_CARRIERS |= dict.fromkeys(("Expand", "Gather", "Identity", "Reshape", "Slice"), _FIRST)
_CARRIERS |= dict.fromkeys(("GatherElements", "Squeeze", "Transpose", "Unsqueeze"), _FIRST)
_CARRIERS |= dict.fromkeys(("Flatten", "GatherND"), _FIRST)
_COMPARISONS = {"Clip", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min"}

# Four zones: NO_TIME, far below 0, near it, and far above. The edges leave room for rough values.
# Such a runtime saturates constants, so that NO_TIME and _HUGE are its least and greatest integers.
_FAR, _HUGE = 2**30, 2**63 - 1
_EDGES = np.array([NO_TIME, -1.5 * _FAR, 1.5 * _FAR], np.float32)
_FLOORS, _CEILINGS = [NO_TIME, NO_TIME, NO_TIME, _FAR], [NO_TIME, -_FAR, _HUGE, _HUGE]


def guard_integers(graph: ir.Graph) -> None:
    """Most of the rough copies go unused, and are left for the optimiser to remove."""
    nodes, original = Nodes(graph, "integers"), list(graph)

    def as_float(value: ir.Value | None) -> ir.Value | None:
        return value and nodes.cast(value, np.float32)

    rough: dict[ir.Value | None, ir.Value | None]
    rough = {each: as_float(each) for each in graph.inputs if each.dtype == ir.DataType.INT64}
    for node in original:
        operands, flowing = list(node.inputs), _CARRIERS.get(node.op_type, slice(0))
        if not rough.keys().isdisjoint(operands[flowing]):
            operands[flowing] = [rough.get(each) or as_float(each) for each in operands[flowing]]
            rough[node.outputs[0]] = nodes.op(node.op_type, operands, node.attributes)
        elif node.op_type in _COMPARISONS:
            for place, each in enumerate(operands):
                if each in rough:
                    node.replace_input_with(place, _saturated(nodes, each, rough[each]))
        elif node.op_type == "Mod" and operands[0] in rough and not node.attributes.get_int("fmod"):
            value, divisor = operands
            quotient = nodes("Div", rough[value], as_float(divisor))
            multiple = nodes("Mul", nodes.cast(quotient, np.int64), divisor)
            node.replace_input_with(0, nodes("Sub", value, multiple))
    graph.sort()


def _saturated(nodes: Nodes, value: ir.Value | None, rough: ir.Value | None) -> ir.Value:
    """The bounds come from tables: a `Where` between integers would be fused into float32."""
    zone: np.float32 | ir.Value = np.float32(0)
    for number, edge in enumerate(_EDGES, 1):
        zone = nodes("Where", nodes("Greater", rough, edge), np.float32(number), zone)
    index = nodes.cast(cast(ir.Value, zone), np.int64)
    raised = nodes("Max", value, nodes("Gather", _FLOORS, index))
    return nodes("Min", raised, nodes("Gather", _CEILINGS, index))
