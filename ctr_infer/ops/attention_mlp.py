"""A small MLP on `[query, key, query * key]`, for every candidate and history item."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import linear

from ctr_infer.ops.activation import VECTORS, Activation, activate, nodes
from ctr_infer.ops.backend import can_fuse, define_kernel, onnx_node
from ctr_infer.ops.masking import real_steps, without_padding
from ctr_infer.ops.operator import MASKS, Operator


def attention_mlp(
    keys: Tensor,
    lengths: Tensor,
    queries: Tensor,
    weights: Sequence[Tensor],
    activation: Activation,
) -> Tensor:
    """Scores `[U, N, T]` of `queries` `[U, N, D]` against `keys` `[U, T, D]`; zero for padding.

    `weights` are each hidden layer's matrix, bias and activation's vectors, and then the output's
    vector. The first matrix is `[K, 3D]`. The forms in `OPERATORS` have a kernel, which is forward
    only: autograd goes through the reference.
    """
    operator = OPERATORS.get((activation, len(_layers(weights, activation))))
    if operator and torch.onnx.is_in_onnx_export():
        shape = _output_shape(keys, queries)
        return onnx_node(operator, [keys, lengths, queries, *weights], shape)
    learning = torch.is_grad_enabled() and any(t.requires_grad for t in (keys, queries, *weights))
    fused = operator and not learning and can_fuse(weights[0])
    run = torch.ops.ctr_infer.attention_mlp if fused else attention_mlp_reference
    return run(keys, lengths, queries, list(weights), activation)


def attention_mlp_reference(
    keys: Tensor,
    lengths: Tensor,
    queries: Tensor,
    weights: Sequence[Tensor],
    activation: Activation,
) -> Tensor:
    """`attention_mlp` in plain PyTorch. Only the product's term is computed for every pair."""
    (first, bias, *vectors), *later = _layers(weights, activation)
    by_query, by_key, by_product = first.chunk(3, 1)
    queries, keys = queries.unsqueeze(2), without_padding(keys, lengths).unsqueeze(1)
    hidden = linear(queries * keys, by_product) + linear(queries, by_query, bias)
    hidden = activate(hidden + linear(keys, by_key), activation, vectors)  # [U, N, T, K]
    for matrix, bias, *vectors in later:
        hidden = activate(linear(hidden, matrix, bias), activation, vectors)
    return (hidden @ weights[-1]).where(real_steps(lengths, keys.shape[2]).unsqueeze(1), 0)


def _layers(weights: Sequence[Tensor], activation: Activation) -> list[Sequence[Tensor]]:
    each = 2 + len(VECTORS[activation])
    return [weights[start : start + each] for start in range(0, len(weights) - 1, each)]


def _output_shape(keys: Tensor, queries: Tensor) -> list[int]:
    return [keys.shape[0], queries.shape[1], keys.shape[1]]


define_kernel(
    "attention_mlp",
    "(Tensor keys, Tensor lengths, Tensor queries, Tensor[] weights, str activation) -> Tensor",
    lambda keys, lengths, queries, *_: keys.new_empty(_output_shape(keys, queries)),
)


def _operator(name: str, activation: Activation, layers: int) -> Operator:
    weights: dict[str, str] = {}
    for number, shape in enumerate(["K 3D", "L K"][:layers], 1):
        vectors = (f"{each}{number}" for each in ("B", *VECTORS[activation]))
        weights |= {f"W{number}": shape, **dict.fromkeys(vectors, shape[0])}
    second = f"""
        W2_t = Transpose (W2)
        second_product = MatMul (units1, W2_t)
        sums2 = Add (second_product, B2)
        {nodes(activation, 3, "2")}"""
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
        sums1 = Add (two_terms, query_term)
        {nodes(activation, 3, "1")} {second * (layers - 1)}
        Wo_column = Unsqueeze (Wo, axis1)
        score_column = MatMul (units{layers}, Wo_column)
        scores = Squeeze (score_column, axis3)
        result = Where (mask_columns, scores, zero)"""
    return Operator(
        name,
        data={"sequence": "U T D", "lengths": "U", "attend": "U N D"},
        weights={**weights, "Wo": shape[0]},
        output="U N T",
        reference=partial(attention_mlp_reference, activation=activation),
        body=body,
    )


_NAMES: dict[tuple[Activation, int], str] = {
    ("sigmoid", 2): "SigmoidAttention",
    ("prelu", 1): "PreluAttention",
    ("prelu", 2): "DeepPreluAttention",
    ("dice", 1): "DiceAttention",
    ("dice", 2): "DeepDiceAttention",
    ("layer-dice", 1): "LayerDiceAttention",
    ("layer-dice", 2): "DeepLayerDiceAttention",
}
OPERATORS = {form: _operator(name, *form) for form, name in _NAMES.items()}
