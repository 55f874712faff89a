from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ctr_infer.layers.batch import Batch, ItemSampler
from ctr_infer.layers.fields import Fields
from ctr_infer.layers.inputs.groups import total
from ctr_infer.layers.table import tables_of
from ctr_infer.models.ranking import Losses
from ctr_infer.models.recipe import SHALLOW_RECIPE
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import TabularModel
from ctr_infer.models.tabular.shallow.lr import LinearSettings
from ctr_infer.schema import Schema


class PLM(TabularModel):
    """Piece-wise linear model: a softmax mixture of logistic regressions (Gai et al., 2017)."""

    @dataclass(frozen=True)
    class Settings(LinearSettings):
        regions: int = setting(12, "how many linear pieces", least=2, below=4097)
        l1: float = setting(1e-6, "penalty on each weight")
        l21: float = setting(1e-5, "penalty on the length of each feature's weights")

    recipe = replace(SHALLOW_RECIPE, learning_rate=1e-2)

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        self.weights = Fields(self.inputs, 2 * settings.regions, settings.numbers, 0, self.counts)
        for table in tables_of(self):
            table.l1, table.l21 = settings.l1, settings.l21

    def scores(self, batch: Batch) -> dict[str, Tensor]:
        """By cheaper operators than `forward`'s, since no gradient is needed."""
        divide, fit = self._linear(batch)
        shares = divide.softmax(2)
        yes, no = ((shares * x.sigmoid()).sum(2).clamp(min=1e-30).log() for x in (fit, -fit))
        return {label: each.sigmoid() for label, each in self.by_label(yes - no).items()}

    def forward(self, batch: Batch) -> Tensor:
        """The logit of the score, taken in logarithms so that it cannot overflow."""
        divide, fit = self._linear(batch)
        return (divide + logsigmoid(fit)).logsumexp(2) - (divide + logsigmoid(-fit)).logsumexp(2)

    def training_step(self, batch: Batch, sample_items: ItemSampler) -> tuple[Tensor, Losses]:
        # An optimiser that works row by row applies a table's penalties itself.
        exempt = {each.table for each in tables_of(self) if each.reads is not None}
        parts = (
            each.detach()[:0] if each in exempt else each for each in self.weights.parameters()
        )
        theta = torch.cat([each.flatten(0, -2) for each in parts])
        l1, l21 = theta.abs().sum(), theta.norm(dim=1).sum()  # a row for each feature
        return self(batch), {"l1": self.settings.l1 * l1, "l21": self.settings.l21 * l21}

    def _linear(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """`u_k . x`, which divides the space, and `w_k . x`, which fits each region."""
        divide, fit = total(group.sum(2) for group in self.weights(batch)).chunk(2, 2)
        return divide, self.bias + fit
