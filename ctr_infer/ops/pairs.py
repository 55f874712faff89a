"""Products of chosen pairs of a row's vectors, with no copy made of either side.

Only onnxruntime has kernels for these operators.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from ctr_infer.ops.backend import onnx_node
from ctr_infer.ops.operator import Operator


def pair_products(
    left: Tensor, right: Tensor, weights: Sequence[Tensor], *, summed: bool
) -> Tensor:
    """`[U, N, A, D]` and `[U, N, B, D]` give `[U, N, P, D]`, or if `summed` `[U, N, P]`.

    `weights` are each pair's place on the left, and on the right, both `[P]`.
    """
    first, second = weights
    if torch.onnx.is_in_onnx_export():
        shape = [*left.shape[:2], len(first), left.shape[3]][: 4 - summed]
        return onnx_node(OPERATORS[summed], [left, right, *weights], shape)
    products = left.index_select(2, first) * right.index_select(2, second)
    return products.sum(3) if summed else products


def _operator(name: str, output: str, last_node: str) -> Operator:
    return Operator(
        name,
        data={"left": "U N A D", "right": "U N B D"},
        weights={"first": "P", "second": "P"},
        output=output,
        reference=partial(pair_products, summed="D" not in output),
        body=f"""
            firsts = Gather <axis = 2> (left, first)
            seconds = Gather <axis = 2> (right, second)
            products = Mul (firsts, seconds)
            result = {last_node}""",
    )


OPERATORS = {
    False: _operator("PairProducts", "U N P D", "Identity (products)"),
    True: _operator("PairDots", "U N P", "ReduceSum <keepdims = 0> (products, axis3)"),
}
