"""What every ranking model is: a function from a batch to one logit per candidate and label."""

from collections.abc import Mapping
from typing import ClassVar

from torch import Tensor

from ctr_infer.layers.batch import Batch, ItemSampler
from ctr_infer.models.model import Model
from ctr_infer.schema import Task

Logits = Tensor | Mapping[str, Tensor]
"""`[U, N]` for each label, by its name. With one label, the tensor alone will do."""

Losses = dict[str, Tensor]


class RankingModel(Model):
    """Subclasses implement `forward`, which gives each candidate's logit."""

    task = Task.RANKING
    scores_expected_weight: ClassVar[bool] = False  # if so, only positives are weighted

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self.schema.outputs.values())

    def start_from(self, log_odds: float) -> None:
        """Is told, before training, the one logit that best fits all training rows."""

    def forward(self, batch: Batch) -> Logits:
        raise NotImplementedError

    def training_step(self, batch: Batch, sample_items: ItemSampler) -> tuple[Logits, Losses]:
        """The logits, and by name any scalars that the model adds to the loss."""
        return self(batch), {}

    def by_label(self, logits: Logits) -> dict[str, Tensor]:
        if isinstance(logits, Mapping):
            return {label: logits[label] for label in self.schema.outputs}
        return dict(zip(self.schema.outputs, [logits], strict=True))

    def scores(self, batch: Batch) -> dict[str, Tensor]:
        """`[U, N]` for each label: the sigmoid of its logits."""
        return {label: each.sigmoid() for label, each in self.by_label(self(batch)).items()}

    def score(self, batch: Batch) -> Tensor:
        """The first label's scores."""
        return next(iter(self.scores(batch).values()))

    def infer(self, batch: Batch) -> dict[str, Tensor]:
        return dict(zip(self.outputs, self.scores(batch).values(), strict=True))
