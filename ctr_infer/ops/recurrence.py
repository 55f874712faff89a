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
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

import torch
from torch import Tensor
from torch.nn.functional import linear

from ctr_infer.ops import recurrence_bodies as bodies
from ctr_infer.ops.backend import can_fuse, define_kernel, onnx_node
from ctr_infer.ops.masking import masked_softmax, real_steps, without_padding
from ctr_infer.ops.operator import Operator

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
        shape = output_shape(sequence, attend, weights)
        return onnx_node(OPERATORS[cell, attention], tensors, shape, hidden_size=shape[2])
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
    mask = real_steps(lengths, steps).unsqueeze(1)  # [U, 1, T]
    sequence = without_padding(sequence, lengths)
    if attend is None:
        focus = mask
    else:
        focus = masked_softmax(attend @ sequence.mT if attention == "dot" else attend, mask)
    projected = linear(sequence, w.input, None if cell == "aigru" else w.input_bias)

    state = sequence.new_zeros(users, focus.shape[1], w.recurrent.shape[1])
    states = [state]
    for x, a, running in zip(projected.unbind(1), focus.unbind(2), mask.unbind(2), strict=True):
        stepped = step(cell, w, x.unsqueeze(1), a.unsqueeze(2), state)
        state = stepped.where(running.unsqueeze(2), state)
        states.append(state)
    return without_padding(torch.cat(states, 1)[:, 1:], lengths) if attend is None else state


def step(cell: Cell, w: CellWeights, x: Tensor, a: Tensor, h: Tensor) -> Tensor:
    """The state after `h`, given the projected input `x` and the attention `a`."""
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


def output_shape(sequence: Tensor, attend: Tensor | None, weights: Sequence[Tensor]) -> list[int]:
    rows = sequence if attend is None else attend
    return [sequence.shape[0], rows.shape[1], weights[1].shape[1]]


def define_with_backward(name: str, more: str = "") -> None:
    """Declares a kernel with `recurrence`'s arguments and then `more`, and its gradients."""
    arguments = (
        "Tensor sequence, Tensor lengths, Tensor? attend, Tensor[] weights, str cell, "
        f"str attention{more}"
    )
    define_kernel(
        name,
        f"({arguments}) -> Tensor",
        lambda sequence, lengths, attend, weights, *_: sequence.new_empty(
            output_shape(sequence, attend, weights)
        ),
    )
    define_kernel(
        f"{name}_backward",
        f"(Tensor grad, {arguments}) -> Tensor[]",
        lambda grad, sequence, lengths, attend, weights, *_: [
            each.new_empty(each.shape) for each in (sequence, *weights, attend) if each is not None
        ],
    )

    def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        sequence, lengths, attend, weights, *ctx.form = inputs
        ctx.save_for_backward(sequence, lengths, attend, *weights)

    @torch.autograd.function.once_differentiable
    def gradients(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        sequence, lengths, attend, *weights = ctx.saved_tensors
        kernel = getattr(torch.ops.ctr_infer, f"{name}_backward")
        return tuple(kernel(grad, sequence, lengths, attend, weights, *ctx.form))

    def backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
        d_sequence, *rest = gradients(ctx, grad)
        return d_sequence, None, rest[4] if rest[4:] else None, rest[:4], *[None] * len(ctx.form)

    torch.library.register_autograd(f"ctr_infer::{name}", backward, setup_context=save)


define_with_backward("recurrence")


def _operator(cell: Cell, attention: Attention) -> Operator:
    """Named `Gru`, `DotAugru`, `ScoresAugruAuthors` and so on."""
    data, units = {"sequence": "U T I", "lengths": "U"}, f"{gate_count(cell)}H"
    reference = partial(recurrence_reference, cell=cell, attention=attention)
    if attention == "none":
        name, output, reference = "Gru", "U T H", partial(reference, attend=None)
        body, stock_body = bodies.gru(stock=False), bodies.gru(stock=True)
    else:
        name, output = f"{attention}-{cell}".title().replace("-", ""), "U N H"
        data["attend"] = "U N I" if attention == "dot" else "U N T"
        evolution = partial(bodies.evolution, cell, attention)
        body, stock_body = evolution(stock=False), evolution(stock=True)
    weights = {"W": f"{units} I", "R": f"{units} H", "Wb": units, "Rb": units}
    sizes = {"hidden_size": "H"}
    int16 = attention != "none"  # a GRU runs once for all of a user's candidates
    return Operator(name, data, weights, output, reference, body, stock_body, sizes, int16)


OPERATORS = {form: _operator(*form) for form in FORMS}
