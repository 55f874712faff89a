"""DIEN's two recurrent layers, as modules for any model. Both run on the fused kernels."""

from typing import Literal, get_args

import torch
from torch import Tensor, nn

from ctr_infer.errors import InputError
from ctr_infer.layers.sequence.attention import BilinearAttention, MlpAttention, attention_pool
from ctr_infer.ops.recurrence import Attention, Cell, CellWeights, gate_count, recurrence
from ctr_infer.ops.search import CELLS, searched_recurrence

AttentionKind = Literal["bilinear", "mlp", "scores"]


class _Recurrent(nn.Module):
    """Parameters with the layout and initial values of `torch.nn.GRUCell`'s."""

    def __init__(self, input_size: int, hidden_size: int, cell: Cell) -> None:
        super().__init__()
        units, bound = gate_count(cell) * hidden_size, hidden_size**-0.5
        shapes = (units, input_size), (units, hidden_size), (units,), (units,)
        self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh = (
            nn.Parameter(torch.empty(shape).uniform_(-bound, bound)) for shape in shapes
        )

    @property
    def weights(self) -> CellWeights:
        return CellWeights(self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)


class GRU(_Recurrent):
    """A GRU that stops at each user's length."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size, "gru")

    def forward(self, sequence: Tensor, lengths: Tensor) -> Tensor:
        """`[U, T, I]` and `[U]` give every state, `[U, T, H]`, with zeros for padding."""
        return recurrence(sequence, lengths, None, self.weights, "gru", "none")


class InterestEvolution(_Recurrent):
    """Attention against each candidate, and a recurrence that the attention steers.

    `attention` is `bilinear`, `mlp`, or `scores` to bring your own. `ops.recurrence` defines the
    cells; with `gru`, attention does not steer the states but pools them. With `search`, each
    candidate evolves over only that many of its most attended steps, as `ops.search` defines.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        query_size: int | None = None,
        *,
        cell: Cell = "augru",
        attention: AttentionKind = "bilinear",
        search: int = 0,
    ) -> None:
        for value, choices in (cell, get_args(Cell)), (attention, get_args(AttentionKind)):
            if value not in choices:
                raise ValueError(f"{value!r} is not one of {', '.join(choices)}")
        if search < 0:
            raise InputError(f"search must be 0 or more, not {search}")
        if search and cell not in CELLS:
            raise InputError(
                f"search needs the cell {' or '.join(CELLS)}, since {cell} changes its state "
                "even at a step that gets no attention"
            )
        super().__init__(input_size, hidden_size, cell)
        self.cell, self.search = cell, search
        scorer = {"bilinear": BilinearAttention, "mlp": MlpAttention}.get(attention)
        self.attention = scorer(input_size, query_size or input_size) if scorer else None

    def forward(self, sequence: Tensor, lengths: Tensor, queries: Tensor) -> Tensor:
        """`[U, T, I]`, `[U]` and `[U, N, Q]` give each candidate's final state, `[U, N, H]`.

        With attention `scores`, `queries` are the scores before their softmax, `[U, N, T]`.
        """
        if self.cell != "gru" and isinstance(self.attention, BilinearAttention):
            return self._evolve(sequence, lengths, self.attention.project(queries), "dot")
        scores = self.attention(sequence, lengths, queries) if self.attention else queries
        if self.cell != "gru":
            return self._evolve(sequence, lengths, scores, "scores")
        states = recurrence(sequence, lengths, None, self.weights, "gru", "none")
        return attention_pool(scores, states, lengths)

    def _evolve(self, sequence: Tensor, lengths: Tensor, attend: Tensor, how: Attention) -> Tensor:
        arguments = sequence, lengths, attend, self.weights, self.cell, how
        if self.search:
            return searched_recurrence(*arguments, self.search)
        return recurrence(*arguments)
