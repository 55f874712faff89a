"""The embeddings that every model of a behaviour sequence starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.dropout import Dropout
from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.layers.inputs.groups import total
from ctr_infer.layers.inputs.histories import MATCHES
from ctr_infer.layers.inputs.numbers import Scaling
from ctr_infer.layers.inputs.steps import Steps, steps_of
from ctr_infer.schema import Column, Kind, Role, Schema


@dataclass(frozen=True)
class Behaviour:
    """A batch, embedded. `D` is the width of an item."""

    batch: Batch  # with the whole of each history, of which the rest may have only the newest
    profile: list[Tensor]  # [U, 1, *], if there are user or context fields
    steps: Steps
    events: Tensor  # in the layout of `steps`
    history: Tensor  # the same as [U, T, D]
    length: Tensor  # [U]
    candidates: Tensor  # [U, N, D]
    extras: list[Tensor]  # [U, N, *]: a candidate's own fields, and its further matches

    def pooled(self, how: str) -> Tensor:
        """The history's `sum` or `mean`, `[U, 1, D]`."""
        return (self.steps.sum if how == "sum" else self.steps.mean)(self.events)


class BehaviourEmbedding(nn.Module):
    """An item is its fields side by side, in tables shared between history and candidates.

    What is known only of a past event, such as its rating, is added to that event's item.
    `identity_dropout` comes on top of `dropout`, for the item's id and the user's fields.
    """

    def __init__(
        self,
        schema: Schema,
        profile: Sequence[Column],
        field_width: int,
        dropout: float,
        identity_dropout: float = 0,
    ) -> None:
        super().__init__()
        # Outcomes turn on thresholds, as a long view does on a video's length.
        scaling: Scaling = "bins" if schema.rates else "log"
        self.item = FieldEmbedding(schema.with_role(Role.ITEM), field_width, scaling)
        self.event = FieldEmbedding(schema.with_role(Role.HISTORY), self.item.width)
        self.profile = FieldEmbedding(profile, field_width, items=self.item)
        self.candidate = FieldEmbedding(schema.with_role(Role.CANDIDATE), field_width)
        matches = MATCHES * sum(each.kind == Kind.HISTORY for each in profile)
        self.extras_width = self.candidate.width + matches * field_width
        self.dropout, self.window = Dropout(dropout), schema.window

        def dropout_of(columns: Sequence[Column]) -> Dropout:
            further = [x.name == schema.item or x.role == Role.USER for x in columns]
            shares = [dropout + (1 - dropout) * identity_dropout * each for each in further]
            return Dropout([share for share in shares for _ in range(field_width)])

        self.item_dropout, self.profile_dropout = map(dropout_of, (self.item.columns, profile))

    def forward(self, batch: Batch) -> Behaviour:
        recent = batch.newest(self.window)
        steps = steps_of(recent, training=self.training)
        events = total([self.item(steps.columns), *self.event.terms(steps.columns)])
        events = self.item_dropout(events)
        items, own = self.item(batch.candidate), self.candidate.parts(batch.candidate)
        extras = own + self.profile.matches(batch.user, items)
        return Behaviour(
            batch=batch,
            profile=list(map(self.profile_dropout, self.profile.parts(batch.profile))),
            steps=steps,
            events=events,
            history=steps.padded(events),
            length=recent.history_length,
            candidates=self.item_dropout(items),
            extras=list(map(self.dropout, extras)),
        )
