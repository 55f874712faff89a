"""The mean of each history's events. Only onnxruntime has kernels for it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ctr_infer.ops.backend import onnx_node
from ctr_infer.ops.masking import without_padding
from ctr_infer.ops.operator import MASKS, Operator


def mean_of_steps(events: Tensor, lengths: Tensor, weights: Sequence[Tensor] = ()) -> Tensor:
    """`[U, T, D]` gives `[U, 1, D]`, which is zero for an empty history. It has no `weights`."""
    users, steps, width = events.shape
    if torch.onnx.is_in_onnx_export():
        return onnx_node(OPERATOR, [events, lengths], [users, 1, width])
    count = lengths.clamp(max=steps).clamp(min=1)[:, None, None]
    return without_padding(events, lengths).sum(1, keepdim=True) / count


def _body(finite: str) -> str:
    return f"""
        sequence = Identity (events)
        {MASKS}
        finite = {finite}
        ones = Cast <to = 1> (mask_columns)
        total = MatMul (ones, finite)
        at_most = Min (length, T)
        at_least = Max (at_most, axis1)
        counts = Cast <to = 1> (at_least)
        count = Unsqueeze (counts, axis2)
        result = Div (total, count)"""


OPERATOR = Operator(
    "MeanOfSteps",
    data={"events": "U T D", "lengths": "U"},
    weights={},
    output="U 1 D",
    reference=mean_of_steps,
    body=_body("Where (mask_rows, events, zero)"),
    stock_body=_body("Identity (events)"),
)
