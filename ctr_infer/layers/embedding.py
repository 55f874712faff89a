"""One vector per field, whatever the field's kind."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Columns
from ctr_infer.layers.inputs.numbers import signed_log
from ctr_infer.layers.table import Table, or_unknown, random_vectors
from ctr_infer.schema import NO_TIME, PADDING, Column, Kind


class CategoryEmbedding(Table):
    """A table lookup in which any index outside the table means "unknown"."""

    def __init__(self, column: Column, width: int) -> None:
        super().__init__(random_vectors(column.size, width), [column])

    def forward(self, indices: Tensor) -> Tensor:
        return self.lookup(or_unknown(indices, len(self.table) - 1))


class ListEmbedding(CategoryEmbedding):
    """The mean over a list's members; zero for an empty list."""

    def forward(self, indices: Tensor) -> Tensor:
        present = (indices != PADDING).unsqueeze(-1).to(self.table.dtype)
        member_axis = indices.dim() - 1
        total = (super().forward(indices) * present).sum(member_axis)
        return total / present.sum(member_axis).clamp(min=1)


class NumberEmbedding(nn.Module):
    """A line through embedding space, and a vector of its own for a missing value.

    The standardised number is squashed by a signed logarithm, because counts and prices have
    tails that would otherwise swamp the other fields.
    """

    def __init__(self, column: Column, width: int) -> None:
        super().__init__()
        self.center, self.scale = column.center, column.scale
        self.slope, self.missing = random_vectors(1, width), random_vectors(1, width)

    def forward(self, numbers: Tensor) -> Tensor:
        numbers = numbers.unsqueeze(-1)
        known = numbers.abs() < torch.inf
        squashed = signed_log((numbers.where(known, self.center) - self.center) / self.scale)
        return torch.where(known, squashed * self.slope[0], self.missing[0])


class TimeEmbedding(nn.Module):
    """The hour of the day plus the day of the week, in UTC: the parts of a time that recur."""

    def __init__(self, column: Column, width: int) -> None:
        super().__init__()
        self.hours, self.days = random_vectors(24, width), random_vectors(7, width)

    def forward(self, seconds: Tensor) -> Tensor:
        known = seconds != NO_TIME
        hour_of_week = seconds.where(known, 0).remainder(7 * 24 * 3600) // 3600
        vectors = self.hours[hour_of_week % 24] + self.days[hour_of_week // 24]
        return vectors.where(known.unsqueeze(-1), 0)


_BY_KIND = {
    Kind.CATEGORY: CategoryEmbedding,
    Kind.LIST: ListEmbedding,
    Kind.NUMBER: NumberEmbedding,
    Kind.TIME: TimeEmbedding,
}


class FieldEmbedding(nn.Module):
    """Embeds columns of shape `[...]` and concatenates them to `[..., width]`."""

    def __init__(self, columns: Sequence[Column], field_width: int) -> None:
        super().__init__()
        self.columns = tuple(columns)
        self.width = len(self.columns) * field_width
        self.fields = nn.ModuleList(_BY_KIND[each.kind](each, field_width) for each in columns)

    def separately(self, values: Columns) -> list[Tensor]:
        pairs = zip(self.fields, self.columns, strict=True)
        return [field(values[column.name]) for field, column in pairs]

    def forward(self, values: Columns) -> Tensor:
        return torch.cat(self.separately(values), dim=-1)
