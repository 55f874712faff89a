from dataclasses import dataclass, replace

from torch import Tensor

from ctr_infer.errors import InputError
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.numbers import Scaling
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import DeepSettings, TabularModel
from ctr_infer.schema import Schema


class YouTubeRanker(TabularModel):
    """An MLP that scores expected watch time, given as --weight (Covington et al., 2016).

    A positive weighs its watch time and a negative 1, so the odds that it learns are
    `E[T] / (1 - P(click))`, which is `E[T]` where clicks are rare. Any later label is a plain
    probability.
    """

    @dataclass(frozen=True)
    class Settings(DeepSettings):
        numbers: Scaling = setting("quantile", "how a number becomes features")
        dropout: float = setting(0.0, "share of embedding values dropped in training", below=1)
        hidden: str = setting("256,128,64", "widths of the MLP's layers")

    # A few heavy rows make a noisy gradient, and decay would pull every score towards the mean.
    recipe = replace(TabularModel.recipe, batch_size=1024, weight_decay=0.01, averaging=3)
    scores_expected_weight = True

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        if settings.tasks == "esmm":
            raise InputError("tasks=esmm needs a first score that is a probability; use shared")
        self.embed = self.make_fields()
        self.mlp = self.make_mlp(*self.embed.flat_widths)

    def forward(self, batch: Batch) -> Tensor:
        return self.bias + self.mlp(self.embed(batch))

    def scores(self, batch: Batch) -> dict[str, Tensor]:
        (label, first), *others = self.by_label(self(batch)).items()
        return {label: first.exp()} | {name: each.sigmoid() for name, each in others}
