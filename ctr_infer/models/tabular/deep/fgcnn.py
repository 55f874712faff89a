from dataclasses import dataclass

import torch
from torch import Tensor

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.groups import join
from ctr_infer.layers.interaction.convolution import FeatureGeneration
from ctr_infer.layers.interaction.pairs import InnerProducts
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import DeepSettings, TabularModel, sizes
from ctr_infer.schema import Schema


class FGCNN(TabularModel):
    """An inner-product net on the fields and new ones that a CNN generates (Liu et al., 2019)."""

    @dataclass(frozen=True)
    class Settings(DeepSettings):
        maps: str = setting("4,6", "feature maps in each convolution")
        new_maps: int = setting(1, "new fields for each pooled position", least=1, below=65)
        kernel: int = setting(5, "fields that a filter spans", least=1, below=257)

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        self.embed, self.embed_for_generation = self.make_fields(), self.make_fields()
        count, width, maps = self.embed.count, self.embed.width, sizes("maps", settings.maps)
        self.generate = FeatureGeneration(count, width, maps, settings.new_maps, settings.kernel)
        self.products = InnerProducts(count + self.generate.count)
        self.mlp = self.make_mlp(
            *self.embed.flat_widths, self.generate.count * width, self.products.count
        )

    def forward(self, batch: Batch) -> Tensor:
        old, new = self.embed(batch), self.generate(join(self.embed_for_generation(batch)))
        return self.bias + self.mlp([*old, new, self.products(torch.cat([join(old), new], 2))])
