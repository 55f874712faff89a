"""Every column as a vector of one width: what the feature-interaction models start from."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Batch, Columns
from ctr_infer.layers.dropout import Dropout
from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.layers.inputs.counts import Counts
from ctr_infer.layers.inputs.groups import Groups, total
from ctr_infer.layers.inputs.numbers import Scaling
from ctr_infer.layers.inputs.steps import steps_of
from ctr_infer.layers.table import random_vectors
from ctr_infer.schema import Group, Input, Kind, Role


class Fields(nn.Module):
    """Embeds a batch as `Groups`, with `counts` fields in each.

    Each column of a history is one of the user's fields: its mean over the events, in the table
    that the candidate's column uses. Any `history_counts` are one more of the candidate's fields.
    """

    def __init__(
        self,
        inputs: Sequence[Input],
        width: int,
        scaling: Scaling = "log",
        dropout: float = 0,
        history_counts: Counts | None = None,
    ) -> None:
        super().__init__()
        columns = sorted(  # categories, numbers, and then the rest
            dict.fromkeys(each.column for each in inputs),
            key=lambda column: (column.kind != Kind.CATEGORY, column.kind != Kind.NUMBER),
        )
        self.roles = nn.ModuleDict()
        for role in sorted(Role, key=lambda role: role != Role.ITEM):  # whose table others share
            own = [each for each in columns if each.role == role]
            self.roles[role] = FieldEmbedding(own, width, scaling, items=self.roles)
        self.dropout = Dropout(dropout)
        self.has_history = any(each.group == Group.HISTORY for each in inputs)
        members = [(Group.USER, Group.HISTORY), (Group.CONTEXT,), (Group.CANDIDATE,)]
        counts = [sum(each.group in groups for each in inputs) for groups in members]
        self.history_counts = history_counts
        if history_counts:
            self.counted = random_vectors(history_counts.width, width)
            counts[-1] += 1
        self.counts = [count for count in counts if count]
        self.count, self.width = sum(counts), width
        self.flat_widths = [count * width for count in self.counts]

    def forward(self, batch: Batch) -> Groups:
        groups = [
            self._embed(batch.profile, Role.USER) + self._history(batch),
            self._embed(batch.profile, Role.CONTEXT),
            self._embed(batch.candidate, Role.ITEM, Role.CANDIDATE),
        ]
        if self.history_counts:
            groups[-1].append((self.history_counts(batch) @ self.counted).unsqueeze(2))
        return [self.dropout(torch.cat(parts, 2)) for parts in groups if parts]

    def _embed(self, values: Columns, *roles: Role) -> list[Tensor]:
        embeddings = (self.roles[role] for role in roles)
        return [each.fields(values) for each in embeddings if each.columns]  # type: ignore[operator]

    def _history(self, batch: Batch) -> list[Tensor]:
        if not self.has_history:
            return []
        steps = steps_of(batch, training=self.training)
        parts = self._embed(steps.columns, Role.ITEM, Role.HISTORY)
        return [steps.mean(each.flatten(-2)).unflatten(2, each.shape[-2:]) for each in parts]


class LinearTerm(nn.Module):
    """`w . x` over one-hot categories and the features of numbers, `[U, N]`."""

    def __init__(
        self, inputs: Sequence[Input], scaling: Scaling, counts: Counts | None = None
    ) -> None:
        super().__init__()
        self.weights = Fields(inputs, 1, scaling, history_counts=counts)

    def forward(self, batch: Batch) -> Tensor:
        return total(group.squeeze(3).sum(2) for group in self.weights(batch))
