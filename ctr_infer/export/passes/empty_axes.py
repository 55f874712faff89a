"""Keeps empty tensors out of a graph, because runtimes disagree about them.

OpenVINO turns some transposes into reshapes in which a 0 means "as in the input". On an empty
tensor it then fails or, on one thread, silently returns the previous request's scores.
"""

import onnx_ir as ir

from ctr_infer.export.passes.nodes import Nodes
from ctr_infer.schema import HISTORY_LENGTH


def guard_empty_axes(graph: ir.Graph) -> None:
    """Gives each empty axis of a bundle's inputs one entry of padding, and trims the outputs."""
    nodes, readers = Nodes(graph, "axes"), {each: each.uses() for each in graph.inputs}
    places = {axis: (each, i) for each in graph.inputs for i, axis in enumerate(_varying(each))}
    size = {axis: nodes("Shape", each, start=i, end=i + 1) for axis, (each, i) in places.items()}
    added = {axis: nodes("Max", nodes("Sub", [1], size[axis]), [0]) for axis in size}

    for each in graph.inputs:
        # A length above 0 would otherwise take in the added step.
        value = nodes("Min", each, size["T"]) if each.name == HISTORY_LENGTH else each
        after = [added.get(str(axis), [0]) for axis in each.shape or ()]  # a vector's is fixed
        padded = nodes("Pad", value, nodes("Concat", [0] * len(after), *after, axis=0))
        for node, place in readers[each]:
            node.replace_input_with(place, padded)

    for index, output in enumerate(graph.outputs):
        ends = [size[axis] for axis in _varying(output)]
        trimmed = nodes("Slice", output, [0] * len(ends), nodes("Concat", *ends, axis=0))
        trimmed.name, trimmed.type, trimmed.shape = output.name, output.type, output.shape
        output.name, graph.outputs[index] = f"untrimmed/{output.name}", trimmed
    for value in (each for node in graph for each in node.outputs if not each.is_graph_output()):
        value.shape = None  # it was that from before the padding
    graph.sort()


def _varying(value: ir.Value) -> list[str]:
    return [str(axis) for axis in value.shape or () if not isinstance(axis, int)]
