"""Ways to score each step of a history, `[U, T, D]`, against each candidate, `[U, N, Q]`."""

import torch
from torch import Tensor, nn

from ctr_infer.ops.attention_mlp import attention_mlp
from ctr_infer.ops.masking import masked_softmax, real_steps


def attention_pool(scores: Tensor, values: Tensor, lengths: Tensor) -> Tensor:
    """`values` `[U, T, D]` weighed by the softmax of `scores` `[U, N, T]` over real steps."""
    return masked_softmax(scores, real_steps(lengths, values.shape[1]).unsqueeze(1)) @ values


def split_first_layer(weight: Tensor) -> Tensor:
    """From a dense layer on `[q, k, q - k, q * k]`, the same function of `[q, k, q * k]`."""
    query, key, difference, product = weight.chunk(4, 1)
    return torch.cat([query + difference, key - difference, product], 1)


class MultiHeadAttention(nn.Module):
    """The self-attention within a session, which DSIN and SDM each build a block around."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.by_head = 3 * heads, -(-width // heads)
        self.project = nn.Linear(width, 3 * heads * self.by_head[1], bias=False)
        self.mix = nn.Linear(heads * self.by_head[1], width)

    def attend(self, x: Tensor, visible: Tensor) -> Tensor:
        """`[..., S, D]` gives the same. `visible` broadcasts to `[..., heads, S, S]`."""
        axis = x.dim() - 2
        heads = self.project(x).unflatten(axis + 1, self.by_head).transpose(axis, axis + 1)
        queries, keys, values = heads.chunk(3, axis)
        attended = masked_softmax(queries @ keys.mT * self.by_head[1] ** -0.5, visible) @ values
        return self.mix(attended.transpose(axis, axis + 1).flatten(axis + 1))


class BilinearAttention(nn.Module):
    """`key . W query`, as in the DIEN and DSIN papers."""

    def __init__(self, key_width: int, query_width: int) -> None:
        super().__init__()
        self.project = nn.Linear(query_width, key_width, bias=False)

    def forward(self, keys: Tensor, lengths: Tensor, queries: Tensor) -> Tensor:
        # Masked last, or onnxruntime 1.24 and its web build fuse this transpose and a GRU's into
        # a product that divides by zero when T is 0.
        mask = real_steps(lengths, keys.shape[1]).unsqueeze(1)
        return self.project(queries) @ keys.mT.where(mask, 0)


class MlpAttention(nn.Module):
    """The DIEN authors' sigmoid MLP on `[q, k, q - k, q * k]`, after a dense layer on the query.

    The output has no bias, which the softmax that follows would cancel.
    """

    def __init__(self, key_width: int, query_width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Linear(query_width, key_width), nn.PReLU())
        self.first = nn.Linear(4 * key_width, 80)
        self.second = nn.Linear(80, 40)
        self.output = nn.Linear(40, 1, bias=False)

    def forward(self, keys: Tensor, lengths: Tensor, queries: Tensor) -> Tensor:
        first, second = split_first_layer(self.first.weight), (self.second.weight, self.second.bias)
        weights = first, self.first.bias, *second, self.output.weight[0]
        return attention_mlp(keys, lengths, self.project(queries), weights, "sigmoid")


class ActivationUnit(nn.Module):
    """DIN's unit: one PReLU layer on `[q, k, q * k]`."""

    def __init__(self, width: int, units: int = 36) -> None:
        super().__init__()
        self.first = nn.Linear(3 * width, units)
        self.slope = nn.Parameter(torch.full((units,), 0.25))
        self.output = nn.Linear(units, 1, bias=False)

    def forward(self, keys: Tensor, lengths: Tensor, queries: Tensor) -> Tensor:
        weights = self.first.weight, self.first.bias, self.slope, self.output.weight[0]
        return attention_mlp(keys, lengths, queries, weights, "prelu")
