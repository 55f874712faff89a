"""Keeps empty tensors out of a graph, because runtimes disagree about them.

OpenVINO turns some transposes into reshapes in which a 0 means "as in the input". On an empty
tensor it then fails or, on one thread, silently returns the previous request's scores.
"""

import onnx
from onnx import NodeProto, ValueInfoProto, helper

from ctr_infer.schema import HISTORY_LENGTH, Group


def guard_empty_axes(proto: onnx.ModelProto) -> None:
    """Gives each empty axis of a bundle's inputs one entry of padding, and trims the output."""
    graph, (output,) = proto.graph, proto.graph.output
    axes = {each.name: _axes(each) for each in graph.input}
    renamed = {name: f"filled/{name}" for name in [*axes, output.name]}
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]

    before = [_integers("filled/0", [0]), _integers("filled/1", [1])]
    places = {axis: (name, i) for name in axes for i, axis in enumerate(axes[name])}
    for axis, (name, i) in places.items():
        before += [
            helper.make_node("Shape", [name], [f"size/{axis}"], start=i, end=i + 1),
            helper.make_node("Sub", ["filled/1", f"size/{axis}"], [f"short/{axis}"]),
            helper.make_node("Max", [f"short/{axis}", "filled/0"], [f"pad/{axis}"]),
        ]
    for name, own in axes.items():
        source = name
        if name == HISTORY_LENGTH:  # or a length above 0 would take in the added step
            steps = next(axes[each][1] for each in axes if each.startswith(f"{Group.HISTORY}."))
            source = f"clamped/{name}"
            before.append(helper.make_node("Min", [name, f"size/{steps}"], [source]))
        pads = ["filled/0"] * len(own) + [f"pad/{axis}" for axis in own]
        before += [
            helper.make_node("Concat", pads, [f"pads/{name}"], axis=0),
            helper.make_node("Pad", [source, f"pads/{name}"], [renamed[name]]),
        ]

    sizes = [f"size/{axis}" for axis in _axes(output) if axis]
    after = [
        _integers("trim/starts", [0] * len(sizes)),
        helper.make_node("Concat", sizes, ["trim/ends"], axis=0),
        helper.make_node(
            "Slice", [renamed[output.name], "trim/starts", "trim/ends"], [output.name]
        ),
    ]
    nodes = [*before, *graph.node, *after]
    graph.ClearField("node")
    graph.node.extend(nodes)
    graph.ClearField("value_info")  # its shapes are named after the axes before padding


def _axes(value: ValueInfoProto) -> list[str]:
    """A name for each axis that varies, and "" for those that do not, which come last."""
    return [axis.dim_param for axis in value.type.tensor_type.shape.dim]


def _integers(name: str, values: list[int]) -> NodeProto:
    return helper.make_node("Constant", [], [name], value_ints=values)
