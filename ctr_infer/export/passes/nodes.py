"""Adds nodes to a graph as one would call functions."""

from typing import Any

import numpy as np
import onnx_ir as ir


class Nodes(ir.tape.Tape):
    """`nodes("Add", x, 1)` appends a node, and returns its result. Sort the graph afterwards.

    An operand is a value, `None` for an omitted one, or else a constant.
    """

    def __init__(self, graph: ir.Graph, prefix: str) -> None:
        super().__init__(graph)
        self._prefix = prefix

    def __call__(self, kind: str, *operands: Any, domain: str = "", **attributes: Any) -> ir.Value:
        inputs = [x if isinstance(x, ir.Value | None) else self.constant(x) for x in operands]
        return self.op(kind, inputs, attributes, domain=domain)

    def cast(self, value: ir.Value | None, dtype: Any) -> ir.Value:
        return self("Cast", value, to=ir.DataType.from_numpy(np.dtype(dtype)))

    def constant(self, value: Any) -> ir.Value:
        name = f"{self._prefix}/constant{len(self.initializers)}"
        return self.initializer(ir.Tensor(np.asarray(value), name=name))
