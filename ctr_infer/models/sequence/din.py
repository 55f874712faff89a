from dataclasses import dataclass, replace

from torch import Tensor

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.sequence.attention import ActivationUnit, attention_pool
from ctr_infer.models.sequence.base import BaseSettings
from ctr_infer.models.sequence.model import SequenceModel
from ctr_infer.models.settings import setting
from ctr_infer.schema import Schema


class DIN(SequenceModel):
    """Deep Interest Network: the history, weighed for each candidate (Zhou et al., 2018)."""

    @dataclass(frozen=True)
    class Settings(BaseSettings):
        softmax: bool = setting(False, "normalise the attention, which the paper does not")

    # Nothing bounds the weights without a softmax, and validation dips while their scale settles.
    recipe = replace(SequenceModel.recipe, patience=5)

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        width = self.item_width
        self.attention = ActivationUnit(width)
        self.add_head(width, 4 * width)

    def forward(self, batch: Batch) -> Tensor:
        x = self.embed(batch)
        q, pooled = x.candidates, x.pooled(self.settings.pooling)
        scores = self.attention(x.history, x.length, q)  # [U, N, T]
        if self.settings.softmax:
            interest = attention_pool(scores, x.history, x.length)
        else:
            interest = scores @ x.history
        return self.logits(x, [pooled], [q, q * pooled, interest, q * interest])
