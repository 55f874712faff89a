from dataclasses import dataclass, replace

from torch import Tensor

from ctr_infer.errors import InputError
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.numbers import Scaling
from ctr_infer.models.recipe import SHALLOW_RECIPE
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import DeepSettings, TabularModel
from ctr_infer.schema import Schema

LINEAR_GAINS = 200  # by default, at most, over all the columns


class YouTubeRanker(TabularModel):
    """An MLP that scores expected watch time, given as --weight (Covington et al., 2016).

    A positive weighs its watch time and a negative 1, so the odds that it learns are
    `E[T] / (1 - P(click))`, which is `E[T]` where clicks are rare. Any later label is a plain
    probability.

    Clicks are few, so an MLP alone bends to their noise. A linear term learns first what is merely
    proportional, such as watch time to a video's length.
    """

    @dataclass(frozen=True)
    class Settings(DeepSettings):
        numbers: Scaling = setting("magnitude", "how a number becomes features")
        dropout: float = setting(0.0, "share of embedding values dropped in training", below=1)
        hidden: str = setting("256,128,64", "widths of the MLP's layers")
        calibrate: bool = setting(False, "scale and shift the logits to fit the validation rows")
        linear_gain: float = setting(30.0, "how fast a linear term learns beside the MLP; 0: none")

    # A few heavy rows make a noisy gradient, and decay would pull every score towards the mean.
    # The more steps an epoch has, the gentler they are.
    recipe = replace(
        SHALLOW_RECIPE,
        batch_size=1024,
        long_epoch=2,
        weight_decay=0.01,
        averaging=3,
        best_by="logloss",
    )
    scores_expected_weight = True

    @classmethod
    def defaults_for(cls, schema: Schema) -> dict[str, object]:
        """Every column moves the linear term, and many at full speed would soon overfit.

        Without a watch time there is nothing for it to be proportional to.
        """
        gain = min(cls.Settings.linear_gain, round(LINEAR_GAINS / len(schema.columns), 1))
        return {"linear_gain": gain if schema.weight else 0}

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        if settings.tasks == "esmm":
            raise InputError("tasks=esmm needs a first score that is a probability; use shared")
        self.embed = self.make_fields()
        self.linear = self.make_linear() if settings.linear_gain else None
        self.mlp = self.make_mlp(*self.embed.flat_widths)

    def forward(self, batch: Batch) -> Tensor:
        linear = self.settings.linear_gain * self.linear(batch) if self.linear else 0
        return self.bias + linear + self.mlp(self.embed(batch))

    def scores(self, batch: Batch) -> dict[str, Tensor]:
        (label, first), *others = self.by_label(self(batch)).items()
        return {label: first.exp()} | {name: each.sigmoid() for name, each in others}
