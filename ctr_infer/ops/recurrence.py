"""The GRU family over padded histories, with attention and its softmax fused in.

Each cell moves its state toward a proposal, `h' = h + z (c - h)`, from `h = 0`. With reset gate
`r`, update gate `u` and attention `a`:

| cell            | proposal `c`                      | share `z`       |
|-----------------|-----------------------------------|-----------------|
| `gru`           | `tanh(W s + b + r * (U h + b'))`  | `1 - u`         |
| `aigru`         | the same, on the input `a s`      | `1 - u`         |
| `agru`          | the same                          | `a`             |
| `augru`         | the same                          | `a u`           |
| `augru-authors` | `tanh(W s + b + U (r * h) + b')`  | `1 - (1 - a) u` |
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import torch
from torch import Tensor
from torch.nn.functional import linear

from ctr_infer.ops.backend import can_fuse, onnx_node
from ctr_infer.ops.masking import masked_softmax, real_steps, without_padding

Cell = Literal["gru", "aigru", "agru", "augru", "augru-authors"]
Attention = Literal["none", "dot", "scores"]


FORMS: list[tuple[Cell, Attention]] = [
    (cell, attention)
    for cell in get_args(Cell)
    for attention in get_args(Attention)
    if (cell == "gru") == (attention == "none")
]


class CellWeights(NamedTuple):
    """`torch.nn.GRU`'s layout: `G` gates in the order reset, update, proposal."""

    input: Tensor  # [G * H, I]
    recurrent: Tensor  # [G * H, H]
    input_bias: Tensor  # [G * H]
    recurrent_bias: Tensor  # [G * H]


def gate_count(cell: Cell) -> int:
    """AGRU has no update gate."""
    return 2 if cell == "agru" else 3


def operator_name(cell: Cell, attention: Attention) -> str:
    """The ONNX operator for this form: `Gru`, `DotAugru`, `ScoresAugruAuthors` and so on."""
    return (cell if attention == "none" else f"{attention}-{cell}").title().replace("-", "")


def recurrence(
    sequence: Tensor,
    lengths: Tensor,
    attend: Tensor | None,
    weights: Sequence[Tensor],
    cell: Cell,
    attention: Attention,
) -> Tensor:
    """Runs `cell` over the first `lengths` `[U]` steps of `sequence` `[U, T, I]`.

    `gru` takes attention `none`, and returns every state, `[U, T, H]`, with zeros for padding.
    The other cells return each candidate's last state, `[U, N, H]`. Their attention is a softmax
    over real steps: of `attend` `[U, N, T]` for `scores`, and for `dot` of the sequence's inner
    products with `attend` `[U, N, I]`. `weights` are as in `CellWeights`.
    """
    if torch.onnx.is_in_onnx_export():
        tensors = [sequence, lengths, *([] if attend is None else [attend]), *weights]
        shape = _output_shape(sequence, attend, weights)
        return onnx_node(operator_name(cell, attention), tensors, shape, hidden_size=shape[2])
    run = torch.ops.ctr_infer.recurrence if can_fuse(weights[0]) else recurrence_reference
    return run(sequence, lengths, attend, list(weights), cell, attention)


def recurrence_reference(
    sequence: Tensor,
    lengths: Tensor,
    attend: Tensor | None,
    weights: Sequence[Tensor],
    cell: Cell,
    attention: Attention,
) -> Tensor:
    """`recurrence` in plain PyTorch, for any device and precision."""
    w = CellWeights(*weights)
    users, steps, _ = sequence.shape
    real = real_steps(lengths, steps).unsqueeze(1)  # [U, 1, T]
    sequence = without_padding(sequence, lengths)
    if attend is None:
        focus = real
    else:
        focus = masked_softmax(attend @ sequence.mT if attention == "dot" else attend, real)
    projected = linear(sequence, w.input, None if cell == "aigru" else w.input_bias)

    state = sequence.new_zeros(users, focus.shape[1], w.recurrent.shape[1])
    states = [state]
    for x, a, running in zip(projected.unbind(1), focus.unbind(2), real.unbind(2), strict=True):
        stepped = _step(cell, w, x.unsqueeze(1), a.unsqueeze(2), state)
        state = stepped.where(running.unsqueeze(2), state)
        states.append(state)
    return without_padding(torch.cat(states, 1)[:, 1:], lengths) if attend is None else state


def _step(cell: Cell, w: CellWeights, x: Tensor, a: Tensor, h: Tensor) -> Tensor:
    if cell == "aigru":
        x = a * x + w.input_bias
    parts = [x.shape[-1] - h.shape[-1], h.shape[-1]]  # the gates, and the proposal
    x_gates, x_proposal = x.split(parts, -1)
    if cell == "augru-authors":
        matrices, biases = w.recurrent.split(parts), w.recurrent_bias.split(parts)
        reset, update = (x_gates + linear(h, matrices[0], biases[0])).sigmoid().chunk(2, -1)
        proposal = (x_proposal + linear(reset * h, matrices[1], biases[1])).tanh()
        return proposal.lerp(h, (1 - a) * update)
    h_gates, h_proposal = linear(h, w.recurrent, w.recurrent_bias).split(parts, -1)
    gates = (x_gates + h_gates).sigmoid().split(h.shape[-1], -1)
    proposal = x_proposal.addcmul(gates[0], h_proposal).tanh()
    if cell in ("gru", "aigru"):
        return proposal.lerp(h, gates[1])
    return h.lerp(proposal, a if cell == "agru" else a * gates[1])


def _output_shape(sequence: Tensor, attend: Tensor | None, weights: Sequence[Tensor]) -> list[int]:
    rows = sequence if attend is None else attend
    return [sequence.shape[0], rows.shape[1], weights[1].shape[1]]


_ARGUMENTS = (
    "Tensor sequence, Tensor lengths, Tensor? attend, Tensor[] weights, str cell, str attention"
)
torch.library.define("ctr_infer::recurrence", f"({_ARGUMENTS}) -> Tensor")
torch.library.define("ctr_infer::recurrence_backward", f"(Tensor grad, {_ARGUMENTS}) -> Tensor[]")


@torch.library.register_fake("ctr_infer::recurrence")
def _(
    sequence: Tensor, lengths: Tensor, attend: Tensor | None, weights: list[Tensor], *_: str
) -> Tensor:
    return sequence.new_empty(_output_shape(sequence, attend, weights))


@torch.library.register_fake("ctr_infer::recurrence_backward")
def _(
    grad: Tensor,
    sequence: Tensor,
    lengths: Tensor,
    attend: Tensor | None,
    weights: list[Tensor],
    *_: str,
) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in (sequence, *weights, attend) if each is not None]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    sequence, lengths, attend, weights, *ctx.form = inputs
    ctx.save_for_backward(sequence, lengths, attend, *weights)


@torch.autograd.function.once_differentiable
def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
    sequence, lengths, attend, *weights = ctx.saved_tensors
    backward = torch.ops.ctr_infer.recurrence_backward
    return tuple(backward(grad, sequence, lengths, attend, weights, *ctx.form))


def _backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    d_sequence, *rest = _gradients(ctx, grad)
    return d_sequence, None, rest[4] if rest[4:] else None, rest[:4], None, None


torch.library.register_autograd("ctr_infer::recurrence", _backward, setup_context=_save)
torch.library.register_autocast("ctr_infer::recurrence", "cpu", torch.float32)
torch.library.register_autocast("ctr_infer::recurrence", "cuda", torch.float32)
