"""A small MLP on `[query, key, query * key]`, for every candidate and history item."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import linear

from ctr_infer.ops.backend import can_fuse, onnx_node
from ctr_infer.ops.masking import real_steps, without_padding

Form = Literal["sigmoid", "prelu"]


def operator_name(form: Form) -> str:
    return f"{form.title()}Attention"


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
        return onnx_node(operator_name(form), [keys, lengths, queries, *weights], shape)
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


torch.library.define(
    "ctr_infer::attention_mlp",
    "(Tensor keys, Tensor lengths, Tensor queries, Tensor[] weights, str form) -> Tensor",
)


@torch.library.register_fake("ctr_infer::attention_mlp")
def _(keys: Tensor, lengths: Tensor, queries: Tensor, weights: list[Tensor], form: str) -> Tensor:
    return keys.new_empty(_output_shape(keys, queries))


torch.library.register_autocast("ctr_infer::attention_mlp", "cpu", torch.float32)
torch.library.register_autocast("ctr_infer::attention_mlp", "cuda", torch.float32)
