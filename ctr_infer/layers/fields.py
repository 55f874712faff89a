"""Every column as a vector of one width: what the feature-interaction models start from."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Batch, Columns
from ctr_infer.layers.dropout import Dropout
from ctr_infer.layers.embedding import ListEmbedding, TimeEmbedding
from ctr_infer.layers.inputs.groups import Groups, per_field, total
from ctr_infer.layers.inputs.numbers import NumberFeatures, Scaling
from ctr_infer.layers.table import Table, or_unknown, random_vectors
from ctr_infer.ops.masking import real_steps
from ctr_infer.schema import Column, Group, Input, Kind, Role


def stacked(values: Columns, columns: Sequence[Column]) -> Tensor:
    return torch.stack([values[column.name] for column in columns], 2)


def as_one_candidate(values: Columns) -> Columns:
    """The user's or the request's columns, `[U]`, as `[U, 1]`."""
    return {name: each.unsqueeze(1) for name, each in values.items()}


class CategoryRows(nn.Module):
    """Columns `[U, N]` as rows `[U, N, C]` of one long table, so that one lookup serves all."""

    last: Tensor
    offset: Tensor

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        sizes = torch.tensor([column.size for column in columns])
        self.columns, self.count = columns, int(sizes.sum())
        self.register_buffer("last", sizes - 1, persistent=False)
        self.register_buffer("offset", sizes.cumsum(0) - sizes, persistent=False)

    def forward(self, values: Columns) -> Tensor:
        return or_unknown(stacked(values, self.columns), self.last) + self.offset


class _Categories(Table):
    def __init__(self, columns: Sequence[Column], width: int) -> None:
        super().__init__(random_vectors(sum(each.size for each in columns), width), columns)
        self.rows = CategoryRows(columns)

    def forward(self, values: Columns) -> Tensor:
        return self.lookup(self.rows(values))

    def _gather(self, rows: Tensor) -> Tensor:
        if self.table.shape[1] == 1:  # onnxruntime copies single numbers far faster this way
            return self.table.flatten().gather(0, rows.flatten()).view(*rows.shape, 1)
        return self.table[rows]


class _Numbers(nn.Module):
    def __init__(self, columns: Sequence[Column], width: int, scaling: Scaling) -> None:
        super().__init__()
        self.columns, self.features = columns, NumberFeatures(columns, scaling)
        self.table = random_vectors(len(columns), self.features.width, width)

    def forward(self, values: Columns) -> Tensor:
        return per_field(self.features(stacked(values, self.columns)), self.table)


class _Single(nn.Module):
    """A list or a time, which cannot be stacked with other columns."""

    def __init__(self, column: Column, width: int) -> None:
        super().__init__()
        self.name = column.name
        self.embed = (ListEmbedding if column.kind == Kind.LIST else TimeEmbedding)(column, width)

    def forward(self, values: Columns) -> Tensor:
        return self.embed(values[self.name]).unsqueeze(2)


class _Role(nn.ModuleList):
    """Columns `[U, N]` as tensors `[U, N, *, D]`: categories, numbers, then lists and times."""

    def __init__(self, columns: Sequence[Column], width: int, scaling: Scaling) -> None:
        super().__init__()
        if categories := [each for each in columns if each.kind == Kind.CATEGORY]:
            self.append(_Categories(categories, width))
        if numbers := [each for each in columns if each.kind == Kind.NUMBER]:
            self.append(_Numbers(numbers, width, scaling))
        self.extend(_Single(each, width) for each in columns if each.kind in (Kind.LIST, Kind.TIME))

    def forward(self, values: Columns) -> list[Tensor]:
        return [part(values) for part in self]


class Fields(nn.Module):
    """Embeds a batch as `Groups`, with `counts` fields in each.

    Each column of a history is one of the user's fields: its mean over the events, in the table
    that the candidate's column uses.
    """

    def __init__(
        self, inputs: Sequence[Input], width: int, scaling: Scaling, dropout: float = 0
    ) -> None:
        super().__init__()
        columns = dict.fromkeys(each.column for each in inputs)
        self.roles = nn.ModuleDict(
            {role: _Role([c for c in columns if c.role == role], width, scaling) for role in Role}
        )
        self.dropout = Dropout(dropout)
        self.has_history = any(each.group == Group.HISTORY for each in inputs)
        members = [(Group.USER, Group.HISTORY), (Group.CONTEXT,), (Group.CANDIDATE,)]
        counts = (sum(each.group in groups for each in inputs) for groups in members)
        self.counts = [count for count in counts if count]
        self.count, self.width = len(inputs), width
        self.flat_widths = [count * width for count in self.counts]

    def forward(self, batch: Batch) -> Groups:
        roles = self.roles
        groups = [
            roles[Role.USER](as_one_candidate(batch.user)) + self._history(batch),
            roles[Role.CONTEXT](as_one_candidate(batch.context)),
            roles[Role.ITEM](batch.candidate) + roles[Role.CANDIDATE](batch.candidate),
        ]
        return [self.dropout(torch.cat(parts, 2)) for parts in groups if parts]

    def _history(self, batch: Batch) -> list[Tensor]:
        if not self.has_history:
            return []
        parts = self.roles[Role.ITEM](batch.history) + self.roles[Role.HISTORY](batch.history)
        events = torch.cat(parts, 2)  # [U, T, F, D]
        real = real_steps(batch.history_length, events.shape[1]).unsqueeze(1).to(events.dtype)
        mean = real @ events.flatten(2) / real.sum(2, keepdim=True).clamp(min=1)
        return [mean.unflatten(2, events.shape[2:])]


class LinearTerm(nn.Module):
    """`w . x` over one-hot categories and the features of numbers, `[U, N]`."""

    def __init__(self, inputs: Sequence[Input], scaling: Scaling) -> None:
        super().__init__()
        self.weights = Fields(inputs, 1, scaling)

    def forward(self, batch: Batch) -> Tensor:
        return total(group.squeeze(3).sum(2) for group in self.weights(batch))
