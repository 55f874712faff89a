from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.interaction.cross_network import MatrixCross, VectorCross
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import MLPSettings, TabularModel
from ctr_infer.schema import Schema


class DCN(TabularModel):
    """Deep & Cross Network: cross layers beside an MLP (Wang et al., 2017)."""

    @dataclass(frozen=True)
    class Settings(MLPSettings):
        cross_layers: int = setting(3, "how many cross layers", least=1, below=33)
        cross: Literal["vector", "matrix"] = setting("vector", "a cross layer's weight")

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        self.embed = self.make_fields()
        cross = VectorCross if settings.cross == "vector" else MatrixCross
        self.cross = cross(self.embed.flat_widths, settings.cross_layers)
        self.mlp = self.make_mlp(*self.embed.flat_widths)

    def forward(self, batch: Batch) -> Tensor:
        fields = self.embed(batch)
        return self.bias + self.cross(fields) + self.mlp(fields)
