"""How a model is trained, unless the user says otherwise."""

import math
from dataclasses import dataclass, replace
from typing import Self

SMALLEST_BATCH = 64
SHORT_EPOCH = 50  # steps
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
        """Few rows get smaller, gentler batches, so that an epoch still has enough steps.

        Many rows get a lower rate, since the noise of an epoch grows with the root of its steps.
        """
        steps = min(rows / self.batch_size, LONGEST_EPOCH)
        if self.long_epoch and steps > self.long_epoch:
            gentler = (self.long_epoch / steps) ** 0.5
            return replace(self, learning_rate=self.learning_rate * gentler)
        if self.epoch_steps is None:
            return self
        batch_size = min(self.batch_size, max(SMALLEST_BATCH, rows // self.epoch_steps))
        return replace(
            self,
            batch_size=batch_size,
            learning_rate=self.learning_rate * (batch_size / self.batch_size) ** 0.5,
        )

    def warmed_in_time(self, rows: int) -> Self:
        """Short epochs warm up for longer, or their best would fall between two of them.

        A short run reaches its rate within its first half.
        """
        steps = math.ceil(rows / self.batch_size)
        longer = self.warm_up * max(steps, SHORT_EPOCH) // steps if self.warm_up > 1 else 1
        return replace(self, warm_up=max(1, min(longer, self.epochs * steps // 2)))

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
