"""Keeps a graph right in runtimes that compute int64 in 32 bits, as OpenVINO does on a CPU.

There an input keeps only its low 32 bits, and `Mod` rounds its operand to float32. But a `Cast` of
the input itself to float sees all 64. So beside each value that an input flows into, we carry a
rough float copy, and use it to correct the operators for which the high bits matter:

    a comparison   reads the value pushed to the side on which it overflowed
    Mod            reads it less a multiple of the divisor, which leaves a small number

With real 64-bit integers neither changes any result.
"""

import onnx
from onnx import NodeProto, TensorProto, helper

from ctr_infer.export.functions import OPSET
from ctr_infer.ops.backend import DOMAIN
from ctr_infer.schema import NO_TIME

_ALL = slice(None)
_FIRST = slice(1)
# Operators whose low bits are right even on overflow, and which of their inputs flow through.
_CARRIERS = {"Where": slice(1, 3), "Pad": slice(0, 3, 2), "Concat": _ALL, "Add": _ALL, "Sub": _ALL}
_CARRIERS |= dict.fromkeys(("Expand", "Gather", "Identity", "Reshape", "Slice"), _FIRST)
_CARRIERS |= dict.fromkeys(("Squeeze", "Transpose", "Unsqueeze"), _FIRST)
_COMPARISONS = {"Clip", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min"}

# Such a runtime saturates constants, so NO_TIME and _HUGE are its lowest and highest integers.
_FAR, _HUGE = 2**30, 2**63 - 1
_FUNCTIONS = [
    # The bounds come from tables: a Where between integers would be fused into float arithmetic.
    f"""Saturate (value, rough) => (saturated) {{
        edge = Constant <value_float = {1.5 * _FAR}> ()
        no_time = Constant <value_float = {NO_TIME}.0> ()
        floors = Constant <value_ints = {[NO_TIME, NO_TIME, NO_TIME, _FAR]}> ()
        ceilings = Constant <value_ints = {[NO_TIME, -_FAR, _HUGE, _HUGE]}> ()
        missing = Constant <value_float = 0.0> ()
        low = Constant <value_float = 1.0> ()
        middle = Constant <value_float = 2.0> ()
        high = Constant <value_float = 3.0> ()
        low_edge = Neg (edge)
        is_known = Greater (rough, no_time)
        is_not_low = Greater (rough, low_edge)
        is_high = Greater (rough, edge)
        zone_if_low = Where (is_known, low, missing)
        zone_if_not_high = Where (is_not_low, middle, zone_if_low)
        zone = Where (is_high, high, zone_if_not_high)
        index = Cast <to = 7> (zone)
        floor = Gather (floors, index)
        ceiling = Gather (ceilings, index)
        raised = Max (value, floor)
        saturated = Min (raised, ceiling)
    }}""",
    """Reduce (value, rough, divisor) => (rest) {
        rough_divisor = Cast <to = 1> (divisor)
        rough_quotient = Div (rough, rough_divisor)
        quotient = Cast <to = 7> (rough_quotient)
        multiple = Mul (quotient, divisor)
        rest = Sub (value, multiple)
    }""",
]


def guard_integers(proto: onnx.ModelProto) -> None:
    """Adds calls to local functions, and many unused nodes: inline and optimise afterwards."""
    graph = proto.graph
    inputs = [
        each.name for each in graph.input if each.type.tensor_type.elem_type == TensorProto.INT64
    ]
    wide, nodes = set(inputs), [_cast(name, _rough(name)) for name in inputs]
    for node in graph.node:
        result = node.output[0]
        flowing = range(len(node.input))[_CARRIERS.get(node.op_type, slice(0))]
        if any(node.input[i] in wide for i in flowing):
            nodes += _on_rough_copies(node, flowing, wide)
            wide.add(result)
        for i, name in enumerate(node.input):
            if name not in wide:
                continue
            if node.op_type in _COMPARISONS:
                call = "Saturate", [name, _rough(name)]
            elif node.op_type == "Mod" and i == 0 and not any(fmod.i for fmod in node.attribute):
                call = "Reduce", [name, _rough(name), node.input[1]]
            else:
                continue
            node.input[i] = f"{result}/guarded{i}"
            nodes.append(helper.make_node(*call, [node.input[i]], domain=DOMAIN))
        nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
    header = f'<domain: "{DOMAIN}", opset_import: ["" : {OPSET}]>'
    proto.functions.extend(onnx.parser.parse_function(header + each) for each in _FUNCTIONS)


def _on_rough_copies(node: NodeProto, flowing: range, wide: set[str]) -> list[NodeProto]:
    result, operands, casts = node.output[0], list(node.input), []
    for i in flowing:
        if operands[i] in wide:
            operands[i] = _rough(operands[i])
        elif operands[i]:  # an optional input has no name
            casts.append(_cast(operands[i], f"{result}/rough{i}"))
            operands[i] = casts[-1].output[0]
    copy = helper.make_node(node.op_type, operands, [_rough(result)])
    copy.attribute.extend(node.attribute)
    return [*casts, copy]


def _rough(name: str) -> str:
    return f"rough/{name}"


def _cast(name: str, result: str) -> NodeProto:
    return helper.make_node("Cast", [name], [result], to=TensorProto.FLOAT)
