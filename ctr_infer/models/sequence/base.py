from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from ctr_infer.layers.batch import Batch
from ctr_infer.models.sequence.model import SequenceModel, SequenceSettings
from ctr_infer.models.settings import setting
from ctr_infer.schema import Schema


@dataclass(frozen=True)
class BaseSettings(SequenceSettings):
    pooling: Literal["mean", "sum"] = setting("mean", "how the head sees the whole history")


class Base(SequenceModel):
    """Embeddings, a pooled history and an MLP: the baseline of the DIN and DIEN papers."""

    Settings = BaseSettings

    def __init__(self, schema: Schema, settings: BaseSettings) -> None:
        super().__init__(schema, settings)
        width = self.item_width
        self.add_head(width, 2 * width)

    def forward(self, batch: Batch) -> Tensor:
        x = self.embed(batch)
        pooled = x.pooled(self.settings.pooling)
        return self.logits(x, [pooled], [x.candidates, x.candidates * pooled])
