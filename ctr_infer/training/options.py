"""How to train, whatever the model and the data."""

import math
from dataclasses import dataclass, replace

from ctr_infer.errors import InputError
from ctr_infer.models.model import Recipe

DEMO_EPOCHS = 3  # the synthetic log is there for a quick first look


@dataclass(frozen=True)
class TrainingOptions:
    """Where one of the first four is `None`, the model's `Recipe` decides."""

    epochs: int | None = None
    patience: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    refit: bool = False  # afterwards, train afresh on all rows for the best number of epochs
    threads: int | None = None  # by default, as many as torch is set to use
    device: str = "auto"  # a GPU if there is one; or cpu, cuda or cuda:N

    def __post_init__(self) -> None:
        for name in ("epochs", "patience", "batch_size", "learning_rate", "threads"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}")
        if not 0 <= self.seed < 2**63:
            raise InputError(f"--seed must be from 0 to 2**63 - 1, not {self.seed}")

    def overrule(self, recipe: Recipe, *, demo: bool) -> Recipe:
        return replace(
            recipe,
            epochs=self.epochs or (DEMO_EPOCHS if demo else recipe.epochs),
            patience=self.patience or recipe.patience,
            batch_size=self.batch_size or recipe.batch_size,
            learning_rate=self.learning_rate or recipe.learning_rate,
        )
