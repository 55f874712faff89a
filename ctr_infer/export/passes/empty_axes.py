"""Keeps empty tensors out of a graph, because runtimes disagree about them.

OpenVINO turns some transposes into reshapes in which a 0 means "as in the input". On an empty
tensor it then fails or, on one thread, silently returns the previous request's scores.
"""

import onnx

from ctr_infer.export.passes.nodes import Nodes
from ctr_infer.export.weights import Weights
from ctr_infer.schema import HISTORY_LENGTH


def guard_empty_axes(graph: onnx.GraphProto) -> None:
    """Gives each empty axis of a bundle's inputs one entry of padding, and trims the output."""
    nodes, (output,) = Nodes(graph, Weights(), "axes"), graph.output
    axes = {each.name: _varying_axes(each) for each in graph.input}
    places = {axis: (name, i) for name, own in axes.items() for i, axis in enumerate(own)}
    size = {axis: nodes("Shape", name, start=i, end=i + 1) for axis, (name, i) in places.items()}
    added = {axis: nodes("Max", nodes("Sub", [1], size[axis]), [0]) for axis in size}

    renamed = {output.name: "axes/untrimmed"}
    for name, own in axes.items():
        # A length above 0 would otherwise take in the added step.
        value = nodes("Min", name, size["T"]) if name == HISTORY_LENGTH else name
        pads = nodes("Concat", [0] * len(own), *(added[axis] for axis in own), axis=0)
        renamed[name] = nodes("Pad", value, pads)
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
        nodes.made.append(node)

    leading = [size[axis] for axis in _varying_axes(output)]
    ends = nodes("Concat", *leading, axis=0)
    nodes.rename(nodes("Slice", renamed[output.name], [0] * len(leading), ends), output.name)
    nodes.replace_all()
    graph.ClearField("value_info")  # its shapes are those from before the padding


def _varying_axes(value: onnx.ValueInfoProto) -> list[str]:
    return [axis.dim_param for axis in value.type.tensor_type.shape.dim if axis.dim_param]
