from dataclasses import dataclass

from torch import Tensor

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.interaction.bi_interaction import FieldWiseBiInteraction
from ctr_infer.layers.mlp import Head
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import DeepSettings, TabularModel
from ctr_infer.schema import Schema


class FLEN(TabularModel):
    """Bi-interaction within and between user, context and item, and an MLP (Chen et al., 2019)."""

    @dataclass(frozen=True)
    class Settings(DeepSettings):
        dice_factor: float = setting(
            0.2, "share of a product's factors dropped in training", below=1
        )

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        self.linear, self.embed = self.make_linear(), self.make_fields()
        width = self.embed.width
        self.pool = FieldWiseBiInteraction(len(self.embed.counts), settings.dice_factor)
        self.field_wise = Head([1, width], [1 + width, 1], bias=False)
        self.mlp = self.make_mlp(*self.embed.flat_widths)

    def forward(self, batch: Batch) -> Tensor:
        fields = self.embed(batch)
        shallow = self.field_wise([self.linear(batch).unsqueeze(2), self.pool(fields)])
        return self.bias + shallow + self.mlp(fields)
