"""One layer of an MLP: a dense layer, its bias and its activation.

Only onnxruntime has a kernel for it. PyTorch's own are as good for a batch, and need no compiler.
"""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import linear

from ctr_infer.ops.backend import onnx_node
from ctr_infer.ops.operator import Operator

Activation = Literal["relu", "prelu", "dice"]


def dense(x: Tensor, offset: Tensor, weights: Sequence[Tensor], activation: Activation) -> Tensor:
    """`activation(x W' + offset)`, from `[U, N, I]` to `[U, N, M]`.

    `offset` `[U or 1, 1, M]` is the bias, plus whatever a user gives to all their candidates.
    `weights` are `W` `[M, I]`, then for `prelu` the slopes, or for `dice` the slopes and the scale
    and shift that its batch norm stands for, each `[M]`.
    """
    if torch.onnx.is_in_onnx_export():
        shape = [*x.shape[:2], len(weights[0])]
        return onnx_node(OPERATORS[activation], [x, offset, *weights], shape)
    return dense_reference(x, offset, weights, activation)


def dense_reference(
    x: Tensor, offset: Tensor, weights: Sequence[Tensor], activation: Activation
) -> Tensor:
    """`dense` in plain PyTorch."""
    x = linear(x, weights[0]) + offset
    if activation == "dice":
        slope, scale, shift = weights[1:]
        return x * (slope + (1 - slope) * (x * scale + shift).sigmoid())
    return x.relu() if activation == "relu" else x.where(x >= 0, x * weights[1])


def _operator(activation: Activation, vectors: Sequence[str], nodes: str) -> Operator:
    return Operator(
        f"Dense{activation.title()}",
        data={"input": "U N I", "offset": "U 1 M"},
        weights={"W": "M I", **dict.fromkeys(vectors, "M")},
        output="U N M",
        reference=partial(dense_reference, activation=activation),
        body=f"""
            W_t = Transpose (W)
            product = MatMul (input, W_t)
            sums = Add (product, offset)
            {nodes}""",
        int16=True,
    )


_DICE = """
    scaled = Mul (sums, scale)
    standard = Add (scaled, shift)
    gate = Sigmoid (standard)
    one = Constant <value_float = 1.0> ()
    rest = Sub (one, slope)
    gated = Mul (gate, rest)
    factor = Add (gated, slope)
    result = Mul (sums, factor)"""

OPERATORS = {
    "relu": _operator("relu", [], "result = Relu (sums)"),
    "prelu": _operator("prelu", ["slope"], "result = PRelu (sums, slope)"),
    "dice": _operator("dice", ["slope", "scale", "shift"], _DICE),
}
