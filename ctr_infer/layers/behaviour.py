"""The embeddings that every model of a behaviour sequence starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from ctr_infer.layers.batch import Batch, Columns
from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.ops.masking import real_steps
from ctr_infer.schema import Column, Role, Schema


@dataclass(frozen=True)
class Behaviour:
    """A batch, embedded. `D` is the width of an item."""

    profile: list[Tensor]  # [U, 1, *] for each user and context field
    history: Tensor  # [U, T, D], finite but otherwise arbitrary past a user's length
    length: Tensor  # [U]
    real: Tensor  # [U, 1, T], 1.0 before a user's length
    candidates: Tensor  # [U, N, D]

    def pooled(self, how: str) -> Tensor:
        """The history's `sum` or `mean`, `[U, 1, D]`."""
        total = self.real @ self.history
        return total if how == "sum" else total / self.real.sum(2, keepdim=True).clamp(min=1)


class BehaviourEmbedding(nn.Module):
    """An item is its fields side by side, in tables shared between history and candidates.

    What is known only of a past event, such as its rating, is added to that event's item.
    """

    def __init__(
        self, schema: Schema, profile: Sequence[Column], field_width: int, dropout: float
    ) -> None:
        super().__init__()
        self.item = FieldEmbedding(schema.with_role(Role.ITEM), field_width)
        self.event = FieldEmbedding(schema.with_role(Role.HISTORY), self.item.width)
        self.profile = FieldEmbedding(profile, field_width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, batch: Batch) -> Behaviour:
        steps = batch.history[self.item.columns[0].name].shape[1]
        real = real_steps(batch.history_length, steps)
        history = (
            self._real_events(batch.history, real) if self.training else self._events(batch.history)
        )
        profile = self.profile.separately({**batch.user, **batch.context})
        return Behaviour(
            profile=[self.dropout(field).unsqueeze(1) for field in profile],
            history=history,
            length=batch.history_length,
            real=real.unsqueeze(1).to(history.dtype),
            candidates=self.dropout(self.item(batch.candidate)),
        )

    def _events(self, columns: Columns) -> Tensor:
        events = self.item(columns)
        for field in self.event.separately(columns):
            events = events + field
        return self.dropout(events)

    def _real_events(self, history: Columns, real: Tensor) -> Tensor:
        """Most of a training batch is padding, on which lookups and dropout would be wasted."""
        places = real.flatten().nonzero().squeeze(1)
        events = self._events(
            {k: v.flatten(0, 1).index_select(0, places) for k, v in history.items()}
        )
        padded = events.new_zeros(real.numel(), self.item.width).index_copy_(0, places, events)
        return padded.view(*real.shape, self.item.width)
