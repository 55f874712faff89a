"""A small MLP on `[query, key, query * key]`, for every candidate and history item."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import linear

from ctr_infer.ops.backend import can_fuse, define_kernel, onnx_node
from ctr_infer.ops.masking import real_steps, without_padding
from ctr_infer.ops.operator import MASKS, Operator

Form = Literal["sigmoid", "prelu"]


def attention_mlp(
    keys: Tensor, lengths: Tensor, queries: Tensor, weights: Sequence[Tensor], form: Form
) -> Tensor:
    """Scores `[U, N, T]` of `queries` `[U, N, D]` against `keys` `[U, T, D]`; zero for padding.

    `weights` are the first layer's weight `[K, 3D]` and bias `[K]`, then for `prelu` its slopes
    `[K]`, or for `sigmoid` a second layer's weight `[L, K]` and bias `[L]`, and last the output
    weights, `[K]` or `[L]`. The kernel is forward only: autograd goes through the reference.
    """
    if torch.onnx.is_in_onnx_export():
        shape = _output_shape(keys, queries)
        return onnx_node(OPERATORS[form], [keys, lengths, queries, *weights], shape)
    learning = torch.is_grad_enabled() and any(t.requires_grad for t in (keys, queries, *weights))
    fused = not learning and can_fuse(weights[0])
    run = torch.ops.ctr_infer.attention_mlp if fused else attention_mlp_reference
    return run(keys, lengths, queries, list(weights), form)


def attention_mlp_reference(
    keys: Tensor, lengths: Tensor, queries: Tensor, weights: Sequence[Tensor], form: Form
) -> Tensor:
    """`attention_mlp` in plain PyTorch. Only the product's term is computed for every pair."""
    first, bias, *middle, output = weights
    by_query, by_key, by_product = first.chunk(3, 1)
    queries, keys = queries.unsqueeze(2), without_padding(keys, lengths).unsqueeze(1)
    hidden = linear(queries * keys, by_product) + linear(queries, by_query, bias)
    hidden = hidden + linear(keys, by_key)  # [U, N, T, K]
    if form == "sigmoid":
        hidden = linear(hidden.sigmoid(), *middle).sigmoid()
    else:
        hidden = torch.prelu(hidden.flatten(0, 2), middle[0]).view_as(hidden)
    return (hidden @ output).where(real_steps(lengths, keys.shape[2]).unsqueeze(1), 0)


def _output_shape(keys: Tensor, queries: Tensor) -> list[int]:
    return [keys.shape[0], queries.shape[1], keys.shape[1]]


define_kernel(
    "attention_mlp",
    "(Tensor keys, Tensor lengths, Tensor queries, Tensor[] weights, str form) -> Tensor",
    lambda keys, lengths, queries, *_: keys.new_empty(_output_shape(keys, queries)),
)


def _operator(form: Form, later_weights: dict[str, str], activation: str) -> Operator:
    body = f"""{MASKS}
        W1_t = Transpose (W1)
        W_query, W_key, W_product = Split <num_outputs = 3> (W1_t)
        queries = Unsqueeze (attend, axis2)
        keys = Unsqueeze (sequence, axis1)
        query_product = MatMul (queries, W_query)
        query_term = Add (query_product, B1)
        key_term = MatMul (keys, W_key)
        pairs = Mul (queries, keys)
        pair_term = MatMul (pairs, W_product)
        two_terms = Add (pair_term, key_term)
        first = Add (two_terms, query_term)
        {activation}
        Wo_column = Unsqueeze (Wo, axis1)
        score_column = MatMul (last, Wo_column)
        scores = Squeeze (score_column, axis3)
        result = Where (mask_columns, scores, zero)"""
    return Operator(
        f"{form.title()}Attention",
        data={"sequence": "U T D", "lengths": "U", "attend": "U N D"},
        weights={"W1": "K 3D", "B1": "K", **later_weights},
        output="U N T",
        reference=partial(attention_mlp_reference, form=form),
        body=body,
    )


_SIGMOID_LAYERS = """
    hidden = Sigmoid (first)
    W2_t = Transpose (W2)
    second_product = MatMul (hidden, W2_t)
    second = Add (second_product, B2)
    last = Sigmoid (second)"""

OPERATORS = {
    "sigmoid": _operator("sigmoid", {"W2": "L K", "B2": "L", "Wo": "L"}, _SIGMOID_LAYERS),
    "prelu": _operator("prelu", {"slope": "K", "Wo": "K"}, "last = PRelu (first, slope)"),
}
