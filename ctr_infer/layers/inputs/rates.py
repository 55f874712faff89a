"""Running rates of each label: the user's, from their past impressions, and the item's."""

import math

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Batch, stacked
from ctr_infer.layers.inputs.numbers import NumberFeatures
from ctr_infer.ops.masking import count_true
from ctr_infer.schema import FIRST_ID, Kind, LabelRate, Schema

PRIOR = 5  # every rate starts from this many impressions at the label's mean
HALF_LIVES = (math.inf, 4)  # in impressions: the user's nature, and their mood


class Rates(nn.Module):
    """Counts of impressions `[..., 1 or L]` and of each label `[..., L]` give `[..., 1 + L]`.

    That is the logarithm of the impressions, and how far each label's log odds are from usual.
    """

    hits: Tensor
    misses: Tensor

    def __init__(self, rates: list[LabelRate]) -> None:
        super().__init__()
        means = torch.tensor([each.mean for each in rates])
        self.register_buffer("hits", PRIOR * means, persistent=False)
        self.register_buffer("misses", PRIOR * (1 - means), persistent=False)

    def forward(self, shown: Tensor, hits: Tensor) -> Tensor:
        odds = (hits / self.hits + 1) / ((shown - hits).relu() / self.misses + 1)
        return torch.cat([(shown[..., :1] + 1).log() / 4, odds.log()], hits.dim() - 1)


class UserRates(nn.Module):
    """What became of the user's past impressions, `[U, N, width]`.

    First their number. Then for each half-life, each label's rate and the mean of each other
    outcome that is a number, such as a watch time. An event without the first label was sent
    because it was a positive, so those are only counted, and each stands for the usual number of
    impressions. Last comes how often the user skipped this very candidate.
    """

    decays: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.item, self.labels = schema.item, [each for each in schema.rates if each.column]
        (self.size,) = (each.size for each in schema.columns if each.name == schema.item)
        flags = {label.column for label in schema.labels if not label.test}
        self.numbers = [c for c in schema.outcomes if c.kind == Kind.NUMBER and c.name not in flags]
        self.features = NumberFeatures(self.numbers, "log") if self.numbers else None
        self.rates = Rates(self.labels)
        self.width = len(HALF_LIVES) * (len(self.labels) + len(self.numbers)) + 3
        decays = -math.log(2) / torch.tensor(HALF_LIVES)[:, None]
        self.register_buffer("decays", decays, persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        had, wanted, dtype = batch.history[self.item], batch.candidate[self.item], self.decays.dtype
        labels = [(each, batch.history[str(each.column)]) for each in self.labels]
        known = [each.is_known(values) for each, values in labels]
        positive = [each.is_positive(values) for each, values in labels]
        steps = torch.arange(1, had.shape[1] + 1, device=had.device)
        ages = batch.history_length.clamp(0, had.shape[1])[:, None] - steps  # [U, T]
        counted = (ages >= 0) & known[0]
        weights = (ages.clamp(min=0).unsqueeze(1) * self.decays).exp() * counted.unsqueeze(1)

        flags = torch.stack([each.to(dtype) for each in known + positive], 2)
        shown, hits = (weights @ flags).split(len(labels), 2)  # [U, half-lives, L]
        own = [self.rates(shown, hits)[..., 1:]]
        if self.features:
            values = self.features(stacked(batch.history, self.numbers))[..., 0]
            own.append(weights @ values / (shown[..., :1] + PRIOR / 2))
        unsaid = count_true((ages >= 0) & ~known[0]).to(dtype)
        impressions = (shown[:, 0, :1] + unsaid / self.labels[0].mean + 1).log() / 4
        user = torch.cat([impressions, torch.cat(own, 2).flatten(1), (unsaid + 1).log() / 2], 1)
        user = user.unsqueeze(1).expand(-1, wanted.shape[1], -1)

        skipped = (counted & ~positive[0]).to(dtype).unsqueeze(2)
        wanted = wanted.unsqueeze(2)
        skips = (wanted == had.unsqueeze(1)).to(dtype) @ skipped
        skips = skips.where((wanted >= FIRST_ID) & (wanted < self.size), 0)
        return torch.cat([user, (skips + 1).log()], 2)
