"""One vector for each column, whatever its kind. Every model embeds its inputs here."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Columns, stacked
from ctr_infer.layers.inputs.groups import sum_of_fields
from ctr_infer.layers.inputs.histories import HistoryEmbedding
from ctr_infer.layers.inputs.ids import CategoryEmbedding, ListEmbedding
from ctr_infer.layers.inputs.numbers import NumberEmbedding, Scaling
from ctr_infer.layers.inputs.times import TimeEmbedding
from ctr_infer.layers.inputs.vectors import VectorEmbedding
from ctr_infer.layers.inputs.weighted import WeightedEmbedding
from ctr_infer.schema import Column, Kind


class FieldEmbedding(nn.Module):
    """Embeds columns of shape `[...]`, and puts them side by side, in order, as `[..., width]`.

    Each column's vector has `field_width` values. `scaling` says how a number becomes features.
    Further histories read the item's table in `items`, an embedding of the same width.
    """

    order: Tensor | None

    def __init__(
        self,
        columns: Sequence[Column],
        field_width: int,
        scaling: Scaling = "log",
        items: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.field_width = field_width
        self.columns, self.width = tuple(columns), len(columns) * field_width
        # One layer takes all the columns of its kind, and gives [..., C, field_width].
        layers: dict[Kind, Callable[[list[Column], int], nn.Module]] = {
            Kind.CATEGORY: CategoryEmbedding,
            Kind.NUMBER: partial(NumberEmbedding, scaling=scaling),
            Kind.LIST: ListEmbedding,
            Kind.TIME: TimeEmbedding,
            Kind.VECTOR: VectorEmbedding,
            Kind.WEIGHTED: WeightedEmbedding,
            Kind.HISTORY: partial(HistoryEmbedding, shared=items),
        }
        self.kinds, by_kind = nn.ModuleDict(), []
        for kind, layer in layers.items():
            if own := [each for each in columns if each.kind == kind]:
                self.kinds[kind] = layer(own, field_width)
                by_kind += own
        # A buffer, since to index by a list would wait for a GPU while the list was copied there.
        order = [by_kind.index(each) for each in columns]
        places = None if order == sorted(order) else torch.tensor(order)
        self.register_buffer("order", places, persistent=False)

    def matches(self, user: Columns, candidates: Tensor) -> list[Tensor]:
        """Of any further histories with candidates, whose fields `[U, N, *]` are added up."""
        layers = (each for each in self.kinds.values() if isinstance(each, HistoryEmbedding))
        return [each.matches(user, sum_of_fields(candidates, self.field_width)) for each in layers]

    def fields(self, values: Columns) -> Tensor:
        """`[..., F, field_width]`."""
        parts = [layer(values) for layer in self.kinds.values()]
        fields = torch.cat(parts, parts[0].dim() - 2) if parts[1:] else parts[0]
        return fields if self.order is None else fields[..., self.order, :]

    def forward(self, values: Columns) -> Tensor:
        return self.fields(values).flatten(-2)

    def terms(self, values: Columns) -> list[Tensor]:
        """Tensors `[..., field_width]` that add up to the sum of the fields."""
        terms = []
        for layer in self.kinds.values():
            if isinstance(layer, NumberEmbedding):  # one product, and no vector for each
                numbers = stacked(values, layer.columns)
                terms.append(layer.features(numbers).flatten(-2) @ layer.table.flatten(0, 1))
                terms += [layer.codes.summed(numbers)] if layer.codes else []
            else:
                terms.append(sum_of_fields(layer(values).flatten(-2), self.field_width))
        return terms

    def parts(self, values: Columns) -> list[Tensor]:
        """What `forward` gives, in a list that is empty if there are no columns."""
        return [self(values)] if self.columns else []
