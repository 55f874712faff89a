"""How a model is trained, unless the user says otherwise."""

import math
from dataclasses import dataclass, replace
from typing import Self

# An epoch needs enough steps to learn in, and the noise that they leave grows with their root.
USUAL_STEPS = 120
FEW_STEPS = 60
SMALLEST_BATCH = 64
LONGEST_EPOCH = 5000  # steps, beyond which the rate falls no further


@dataclass(frozen=True)
class Recipe:
    """How a model is trained. `TrainingOptions` may overrule the first four."""

    epochs: int = 20  # at most
    patience: int = 2  # epochs without a better validation result before training stops
    batch_size: int = 256  # labelled rows
    learning_rate: float = 3e-3
    weight_decay: float = 0.01
    most_decay_per_epoch: float | None = None  # or a long epoch would forget its rare ids
    best_by: str = "auc"  # one of the task's metrics
    loss_share: float = 0.0  # of the log loss, which then counts against that metric
    least_steps: int = 0  # before patience can end it: a few rows' epochs are soon over
    least_gain: float = 0.0  # a smaller one is kept, but does not renew `patience`
    averaging: float = 0.0  # the weights kept are a moving average over this many epochs
    epoch_steps: int | None = None  # the fewest that an epoch should have
    long_epoch: int | None = None  # the steps beyond which an epoch gets a lower rate
    warm_up: int = 1  # steps over which the rate climbs to `learning_rate`

    def scaled_to(self, rows: int) -> Self:
        """Few rows get smaller batches, and many a lower rate. Either way the rate falls with the
        root of the change in an epoch's steps.
        """
        size, share = self.batch_size, 1.0
        if self.epoch_steps:
            size = min(size, max(SMALLEST_BATCH, rows // self.epoch_steps))
        if self.long_epoch:
            share = self.long_epoch / max(self.long_epoch, min(rows / size, LONGEST_EPOCH))
        rate = self.learning_rate * (share * size / self.batch_size) ** 0.5
        return replace(self, batch_size=size, learning_rate=rate)

    def warmed_in_time(self, rows: int) -> Self:
        """A short run reaches its rate within its first half."""
        half = self.epochs * math.ceil(rows / self.batch_size) // 2
        return replace(self, warm_up=max(1, min(self.warm_up, half)))

    def rate_at(self, step: int) -> float:
        """`step` counts from 1."""
        return self.learning_rate * min(1, step / self.warm_up)

    def slowed(self, factor: float) -> Self:
        """Learns, and forgets, that much as fast."""
        most = self.most_decay_per_epoch
        return replace(
            self,
            learning_rate=self.learning_rate * factor,
            most_decay_per_epoch=most and most * factor,
        )


# For table models without an MLP. While pairs are learnt, AUC climbs and log loss may not, so the
# loss only decides between epochs that rank about equally well.
SHALLOW_RECIPE = Recipe(
    epochs=100,
    patience=3,
    least_steps=FEW_STEPS,
    least_gain=2e-4,
    batch_size=512,
    weight_decay=0.3,
    most_decay_per_epoch=0.2,
    loss_share=0.25,
    averaging=1.0,
)
# At a low rate an MLP overfits single ids before it has found any pair. A small table has few
# pairs to find, and is at its best within the warm-up.
MLP_RECIPE = replace(
    SHALLOW_RECIPE,
    patience=5,
    learning_rate=0.02,
    warm_up=200,
    long_epoch=USUAL_STEPS,
    most_decay_per_epoch=0.4,
    averaging=2.0,
)
SEQUENCE_RECIPE = Recipe(
    batch_size=1024,
    learning_rate=2e-2,
    weight_decay=0.1,
    most_decay_per_epoch=0.24,
    least_gain=5e-4,
    averaging=2,
    epoch_steps=USUAL_STEPS,
)
# Every step pays for its own sample of the catalogue, so there are fewer.
RETRIEVAL_RECIPE = replace(
    SEQUENCE_RECIPE,
    epochs=25,
    patience=3,
    batch_size=512,
    learning_rate=5e-3,
    most_decay_per_epoch=0.12,
    best_by="ndcg@50",
    epoch_steps=FEW_STEPS,
)
