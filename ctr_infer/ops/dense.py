"""One layer of an MLP: a dense layer, its bias and its activation.

Only onnxruntime has kernels for it. PyTorch's own are as good for a batch, and need no compiler.
Each layer is a node, because an ONNX function cannot take a varying number of weights.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import linear

from ctr_infer.ops.activation import VECTORS, Activation, activate, nodes, title
from ctr_infer.ops.backend import onnx_node
from ctr_infer.ops.operator import Operator


def dense(x: Tensor, offset: Tensor, weights: Sequence[Tensor], activation: Activation) -> Tensor:
    """`activation(x W' + offset)`, from `[U, N, I]` to `[U, N, M]`.

    `offset` `[U or 1, 1, M]` is the bias, plus whatever a user gives to all their candidates.
    `weights` are `W` `[M, I]`, and then the activation's vectors.
    """
    if torch.onnx.is_in_onnx_export():
        shape = [*x.shape[:2], len(weights[0])]
        return onnx_node(OPERATORS[activation], [x, offset, *weights], shape)
    return dense_reference(x, offset, weights, activation)


def dense_reference(
    x: Tensor, offset: Tensor, weights: Sequence[Tensor], activation: Activation
) -> Tensor:
    """`dense` in plain PyTorch."""
    return activate(linear(x, weights[0]) + offset, activation, weights[1:])


def _operator(activation: Activation) -> Operator:
    return Operator(
        f"Dense{title(activation)}",
        data={"input": "U N I", "offset": "U 1 M"},
        weights={"W": "M I", **dict.fromkeys(VECTORS[activation], "M")},
        output="U N M",
        reference=partial(dense_reference, activation=activation),
        body=f"""
            W_t = Transpose (W)
            product = MatMul (input, W_t)
            sums = Add (product, offset)
            {nodes(activation, 2)}
            result = Identity (units)""",
        int16=True,
    )


OPERATORS = {activation: _operator(activation) for activation in VECTORS}
