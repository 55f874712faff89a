from dataclasses import dataclass

from torch import Tensor

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.interaction.bi_interaction import bi_interaction
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import DeepSettings, TabularModel
from ctr_infer.schema import Schema


class NFM(TabularModel):
    """Neural factorisation machine: an MLP on bi-interaction pooling (He and Chua, 2017)."""

    @dataclass(frozen=True)
    class Settings(DeepSettings):
        hidden: str = setting("64", "widths of the MLP's layers")

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        self.linear, self.embed = self.make_linear(), self.make_fields()
        self.mlp = self.make_mlp(self.embed.width)

    def forward(self, batch: Batch) -> Tensor:
        pooled = bi_interaction(self.embed(batch))
        return self.bias + self.linear(batch) + self.mlp([pooled])
