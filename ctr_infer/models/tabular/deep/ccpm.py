from dataclasses import dataclass

from torch import Tensor

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.groups import join
from ctr_infer.layers.interaction.convolution import FlexiblePooledConvolutions
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import DeepSettings, TabularModel, sizes
from ctr_infer.schema import Schema


class CCPM(TabularModel):
    """Convolutions across the fields, with flexible k-max pooling (Liu et al., 2015)."""

    @dataclass(frozen=True)
    class Settings(DeepSettings):
        dropout: float = setting(0.2, "share of embedding values dropped in training", below=1)
        hidden: str = setting("128", "widths of the MLP's layers")
        maps: str = setting("4,4", "feature maps in each convolution")
        kernel: int = setting(5, "fields that a filter spans", least=1, below=257)

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        self.embed = self.make_fields()
        self.convolve = FlexiblePooledConvolutions(
            self.embed.count, self.embed.width, sizes("maps", settings.maps), settings.kernel
        )
        self.mlp = self.make_mlp(self.convolve.outputs)

    def forward(self, batch: Batch) -> Tensor:
        return self.bias + self.mlp([self.convolve(join(self.embed(batch)))])
