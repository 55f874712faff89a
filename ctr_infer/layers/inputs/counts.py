"""What counting knows of a candidate, worked out inside the graph."""

import math

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Batch, stacked
from ctr_infer.layers.table import or_unknown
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
    """Each item's decayed counts, as they were where training ended."""

    codes: Tensor
    until: Tensor
    width = len(POPULARITY_HALF_LIVES)

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        (items,) = (each.size for each in schema.columns if each.name == schema.item)
        self.register_buffer("codes", torch.zeros(items, self.width, dtype=torch.int16))
        self.register_buffer("until", torch.tensor(NO_TIME))

    def forward(self, items: Tensor) -> Tensor:
        """`[...]` gives `[..., width]`."""
        return self.features(self.codes[or_unknown(items, len(self.codes) - 1)])

    @staticmethod
    def features(codes: Tensor) -> Tensor:
        return codes.float() / (4 * POPULARITY_CODES)  # about 1 for fifty events


class Counts(nn.Module):
    """How often and how lately the user had the candidate and each of its attributes.

    Gives `[U, N, width]`: for each column and half-life the logarithm of a decayed count, the
    item's own first, then the item's in each further history; that of all the events; and the
    item's popularity, where the log has a clock.
    """

    rates: Tensor
    sizes: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        columns = sorted(schema.with_role(Role.ITEM), key=lambda each: each.name != schema.item)
        self.categories = [each for each in columns if each.kind == Kind.CATEGORY]
        self.lists = [each for each in columns if each.kind == Kind.LIST]
        self.histories = schema.further_histories
        self.popularity = Popularity(schema) if schema.has_trends else None
        self.width = len([*self.categories, *self.lists, *self.histories]) * len(HALF_LIVES) + 1
        self.width += Popularity.width * schema.has_trends
        sizes = torch.tensor([each.size for each in self.categories])
        self.register_buffer("sizes", sizes[:, None, None], persistent=False)
        self.register_buffer("rates", -math.log(2) / torch.tensor(HALF_LIVES), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        wanted, had = (stacked(x, self.categories).mT for x in (batch.candidate, batch.history))
        steps = had.shape[2]
        length = batch.history_length.clamp(0, steps).to(self.rates.dtype)[:, None, None]
        ages = length - torch.arange(1, steps + 1, device=had.device)[:, None]  # [U, T, 1]
        weights = (ages.clamp(min=0) * self.rates).exp().where(ages >= 0, 0)

        counts = [_count(wanted, had, weights.unsqueeze(1), self.sizes).transpose(1, 2).flatten(2)]
        for column in self.lists:
            members, past = (
                x[column.name][:, :, :MEMBERS] for x in (batch.candidate, batch.history)
            )
            each_weights = weights.unsqueeze(2).expand(-1, -1, past.shape[2], -1).flatten(1, 2)
            each = _count(members.flatten(1), past.flatten(1), each_weights, column.size)
            counts.append(each.unflatten(1, members.shape[1:]).sum(2))
        for column in self.histories:
            events = batch.user[column.name]  # [U, L], with padding anywhere
            ones = (events != PADDING).to(self.rates.dtype).unsqueeze(2)
            ages = ones.sum(1, keepdim=True) - ones.cumsum(1)
            counts.append(_count(wanted[:, 0], events, (ages * self.rates).exp(), column.size))
        counts.append(length.expand(-1, wanted.shape[2], -1))
        features = (torch.cat(counts, 2) + 1).log() / 2
        if self.popularity is None:
            return features
        popularity = batch.known.get("popularity")
        if popularity is None:
            popularity = self.popularity(batch.candidate[self.categories[0].name])
        return torch.cat([features, popularity.to(features.dtype)], 2)


def _count(wanted: Tensor, had: Tensor, weights: Tensor, size: Tensor | int) -> Tensor:
    """Ids `[..., N]` and `[..., T]` give `[..., N, K]`. Two unknown ids are not the same id."""
    wanted = wanted.unsqueeze(-1)
    counts = (wanted == had.unsqueeze(-2)).to(weights.dtype) @ weights
    return counts.where((wanted >= FIRST_ID) & (wanted < size), 0)
