from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor, nn

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.groups import join
from ctr_infer.layers.interaction.field_attention import SelfAttention
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import MLPSettings, TabularModel
from ctr_infer.schema import Schema


class AutoInt(TabularModel):
    """Multi-head self-attention over the fields (Song et al., 2019)."""

    @dataclass(frozen=True)
    class Settings(MLPSettings):
        layers: int = setting(2, "interacting layers", least=1, below=33)
        heads: int = setting(2, "attention heads", least=1, below=65)
        attention_dim: int = setting(32, "width of all heads together", least=1, below=4097)
        mlp: bool = setting(True, "add an MLP beside them, as the paper's AutoInt+ does")

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        self.embed = self.make_fields()
        widths = [self.embed.width, *[settings.attention_dim] * settings.layers]
        self.interact = nn.Sequential(
            *(SelfAttention(before, after, settings.heads) for before, after in pairwise(widths))
        )
        self.out = nn.Linear(self.embed.count * settings.attention_dim, 1, bias=False)
        self.mlp = self.make_mlp(*self.embed.flat_widths) if settings.mlp else None

    def forward(self, batch: Batch) -> Tensor:
        fields = self.embed(batch)
        attended = self.out(self.interact(join(fields)).flatten(2)).squeeze(2)
        return self.bias + attended + (self.mlp(fields) if self.mlp else 0)
