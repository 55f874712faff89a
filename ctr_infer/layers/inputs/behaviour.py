"""The embeddings that every model of a behaviour sequence starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from ctr_infer.layers.batch import Batch, Columns
from ctr_infer.layers.dropout import Dropout
from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.ops.masking import real_steps
from ctr_infer.schema import Column, Role, Schema


@dataclass(frozen=True)
class Behaviour:
    """A batch, embedded. `D` is the width of an item."""

    profile: list[Tensor]  # [U, 1, *] for each user and context field
    history: Tensor  # [U, T, D], finite but otherwise arbitrary past a user's length
    length: Tensor  # [U]
    real: Tensor  # [U, T], true before a user's length
    total: Tensor  # [U, 1, D], the sum of the real steps
    candidates: Tensor  # [U, N, D]
    offer: list[Tensor]  # [U, N, *] for each field that only a candidate has, such as a discount

    def pooled(self, how: str) -> Tensor:
        """The history's `sum` or `mean`, `[U, 1, D]`."""
        if how == "sum":
            return self.total
        return self.total / self.real.unsqueeze(1).to(self.total.dtype).sum(2, True).clamp(min=1)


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
        self.offer = FieldEmbedding(schema.with_role(Role.CANDIDATE), field_width)
        self.dropout = Dropout(dropout)

    def forward(self, batch: Batch) -> Behaviour:
        real = real_steps(batch.history_length, batch.history[self.item.columns[0].name].shape[1])
        history, total = (self._real_steps if self.training else self._all_steps)(
            batch.history, real
        )
        profile = self.profile.separately({**batch.user, **batch.context})
        return Behaviour(
            profile=[self.dropout(field).unsqueeze(1) for field in profile],
            history=history,
            length=batch.history_length,
            real=real,
            total=total,
            candidates=self.dropout(self.item(batch.candidate)),
            offer=[self.dropout(field) for field in self.offer.separately(batch.candidate)],
        )

    def _events(self, columns: Columns) -> Tensor:
        events = self.item(columns)
        for field in self.event.separately(columns):
            events = events + field
        return self.dropout(events)

    def _all_steps(self, history: Columns, real: Tensor) -> tuple[Tensor, Tensor]:
        events = self._events(history)
        return events, real.unsqueeze(1).to(events.dtype) @ events

    def _real_steps(self, history: Columns, real: Tensor) -> tuple[Tensor, Tensor]:
        """The same without work on padding, which is most of a training batch."""
        (users, steps), width = real.shape, self.item.width
        places = real.flatten().nonzero().squeeze(1)
        events = self._events(at_places(history, places))
        padded = events.new_zeros(users * steps, width).index_copy_(0, places, events)
        total = events.new_zeros(users, width).index_add_(0, places // max(steps, 1), events)
        return padded.view(users, steps, width), total.unsqueeze(1)


def at_places(history: Columns, places: Tensor) -> Columns:
    """The steps of `[U, T]` that `places` `[R]` number row by row."""
    return {name: each.flatten(0, 1).index_select(0, places) for name, each in history.items()}
