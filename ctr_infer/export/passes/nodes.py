"""Adds nodes to a graph as one would call functions."""

from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper
from onnxscript import ir

from ctr_infer.export.weights import Weights


class Nodes:
    """`nodes("Add", "x", 1)` makes a node, and returns the name of its result.

    An operand is a value's name, or else a constant, which joins the graph at once.
    """

    def __init__(self, graph: onnx.GraphProto, weights: Weights, prefix: str) -> None:
        self.made: list[NodeProto] = []
        self._graph, self._weights, self._prefix = graph, weights, prefix

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in operands]
        result = f"{self._prefix}/{len(self.made)}"
        self.made.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def constant(self, value: Any) -> str:
        name = f"{self._prefix}/constant{len(self._graph.initializer)}"
        tensor = self._weights.tensor(name, np.asarray(value))
        self._graph.initializer.append(ir.to_proto(tensor))
        return name

    def rename(self, value: str, name: str) -> None:
        self.made.append(helper.make_node("Identity", [value], [name]))

    def replace_all(self) -> None:
        """The graph's nodes become those that were made."""
        self._graph.ClearField("node")
        self._graph.node.extend(self.made)
