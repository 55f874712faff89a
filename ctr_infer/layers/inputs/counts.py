"""What counting knows of a candidate, worked out inside the graph."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from ctr_infer.layers.batch import Batch, end_to_end
from ctr_infer.layers.inputs.rates import Rates, UserRates
from ctr_infer.layers.table import or_unknown
from ctr_infer.ops.counts import count_features, counts
from ctr_infer.schema import (
    FIRST_ID,
    NO_TIME,
    PADDING,
    POPULARITY_CODES,
    POPULARITY_HALF_LIVES,
    Kind,
    Role,
    Schema,
)

HALF_LIVES = (math.inf, 250, 50, 10, 2)  # in steps: how often, and how lately
MEMBERS = 4  # of a list are counted, since every pair of them is compared


class Popularity(nn.Module):
    """Each item's decayed counts, as they were where training ended.

    If it `has_rates`, those of its impressions and of each label follow those of its positives.
    """

    codes: Tensor
    until: Tensor
    width = len(POPULARITY_HALF_LIVES)

    def __init__(self, schema: Schema, *, has_rates: bool = False) -> None:
        super().__init__()
        self.has_rates = has_rates
        self.width += (1 + len(schema.rates)) * has_rates
        (items,) = (each.size for each in schema.columns if each.name == schema.item)
        self.register_buffer("codes", torch.zeros(items, self.width, dtype=torch.int16))
        self.register_buffer("until", torch.tensor(NO_TIME))

    def forward(self, items: Tensor) -> Tensor:
        """`[...]` gives `[..., width]`."""
        # Indexing would export as GatherND, which onnxruntime cannot run on a GPU for this type.
        return self.features(embedding(or_unknown(items, len(self.codes) - 1), self.codes))

    @staticmethod
    def features(codes: Tensor) -> Tensor:
        return codes.float() / (4 * POPULARITY_CODES)  # about 1 for fifty events

    @staticmethod
    def counts(features: Tensor) -> Tensor:
        return (4 * features).exp() - 1


class Counts(nn.Module):
    """How often and how lately the user had the candidate and each of its attributes.

    Gives `[U, N, width]`: for each column and half-life the logarithm of a decayed count, the
    item's own first, then the item's in each further history; that of all the events; and the
    item's popularity, where the log has a clock.
    In a log of impressions, the user's and the item's rates come with them.
    """

    rates: Tensor
    sizes: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        columns = sorted(schema.with_role(Role.ITEM), key=lambda each: each.name != schema.item)
        self.categories = [each for each in columns if each.kind == Kind.CATEGORY]
        self.lists = [each for each in columns if each.kind == Kind.LIST]
        self.histories = schema.further_histories
        has_rates = schema.has_trends and bool(schema.rates)
        self.popularity = Popularity(schema, has_rates=has_rates) if schema.has_trends else None
        self.item_rates = Rates(list(schema.rates)) if has_rates else None
        self.user_rates = UserRates(schema) if schema.has_skips else None
        self.width = len([*self.categories, *self.lists, *self.histories]) * len(HALF_LIVES) + 1
        self.width += sum(each.width for each in (self.popularity, self.user_rates) if each)
        sizes = torch.tensor([each.size for each in self.categories + self.lists])
        self.register_buffer("sizes", sizes, persistent=False)
        self.register_buffer("rates", -math.log(2) / torch.tensor(HALF_LIVES), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        items = batch.candidate[self.categories[0].name]
        features = self._counts(batch, items)
        if self.user_rates:
            features = torch.cat([features, self.user_rates(batch.impressions or batch)], 2)
        if self.popularity is None:
            return features
        popularity = batch.known.get("popularity")
        if popularity is None:
            popularity = self.popularity(items)
        popularity = popularity.to(features.dtype)
        if self.item_rates is None:
            return torch.cat([features, popularity], 2)
        popularity, tallied = popularity.tensor_split([Popularity.width], 2)
        rates = self.item_rates(*Popularity.counts(tallied).tensor_split([1], 2))
        return torch.cat([features, popularity, rates], 2)

    def _counts(self, batch: Batch, items: Tensor) -> Tensor:
        """One operator takes all the categories, and one more each list."""
        sides, length = (batch.history, batch.candidate), batch.history_length
        sizes, *list_sizes = self.sizes.split([len(self.categories), *[1] * len(self.lists)])
        had, wanted = (end_to_end(each, self.categories)[0].unsqueeze(2) for each in sides)
        own, others = counts(had, length, wanted, [sizes, self.rates]), []
        for column, size in zip(self.lists, list_sizes, strict=True):
            had, wanted = (each[column.name][:, :, :MEMBERS] for each in sides)
            others.append(counts(had, length, wanted, [size, self.rates])[:, :, :-1])
        for column in self.histories:
            others.append(_count_in_list(items, batch.user[column.name], self.rates, column.size))
        return torch.cat([own[:, :, :-1], *others, own[:, :, -1:]], 2) if others else own


def _count_in_list(items: Tensor, events: Tensor, rates: Tensor, size: int) -> Tensor:
    """`counts` of `items` `[U, N]` in a further history `[U, L]`, which has padding anywhere."""
    ones = (events != PADDING).to(rates.dtype).unsqueeze(2)
    ages = ones.sum(1, keepdim=True) - ones.cumsum(1)
    items = items.unsqueeze(2)
    sums = (items == events.unsqueeze(1)).to(rates.dtype) @ (ages * rates).exp()
    return count_features(sums.where((items >= FIRST_ID) & (items < size), 0))
