"""What every ranking model is: a function from a batch to one logit per candidate."""

from typing import ClassVar

from torch import Tensor

from ctr_infer.layers.batch import Batch, ItemSampler
from ctr_infer.models.model import Model
from ctr_infer.schema import SCORE, Task


class RankingModel(Model):
    task = Task.RANKING
    output = SCORE
    scores_expected_weight: ClassVar[bool] = False  # if so, only positives are weighted

    def start_from(self, log_odds: float) -> None:
        """Is told, before training, the one logit that best fits all training rows."""

    def forward(self, batch: Batch) -> Tensor:
        """Logits, `[U, N]`."""
        raise NotImplementedError

    def score(self, batch: Batch) -> Tensor:
        """`[U, N]`."""
        return self(batch).sigmoid()

    def infer(self, batch: Batch) -> Tensor:
        return self.score(batch)

    def training_step(self, batch: Batch, sample_items: ItemSampler) -> tuple[Tensor, Tensor]:
        """Logits, and a scalar that the model adds to the loss on its own account."""
        logits = self(batch)
        return logits, logits.new_zeros(())
