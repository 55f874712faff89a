"""How to train, whatever the model and the data."""

import math
from dataclasses import dataclass

from ctr_infer.errors import InputError

EPOCHS = 20
DEMO_EPOCHS = 3  # the synthetic log is there for a quick first look


@dataclass(frozen=True)
class TrainingOptions:
    epochs: int | None = None  # at most; by default EPOCHS, or DEMO_EPOCHS without data
    patience: int = 2  # epochs without a better validation AUC before training stops
    batch_size: int = 256  # labelled rows
    learning_rate: float = 3e-3
    seed: int = 0
    refit: bool = False  # afterwards, train afresh on all rows for the best number of epochs
    threads: int | None = None  # by default, as many as torch is set to use
    device: str = "cpu"

    def __post_init__(self) -> None:
        for name in ("epochs", "patience", "batch_size", "learning_rate", "threads"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}")
        if not 0 <= self.seed < 2**63:
            raise InputError(f"--seed must be from 0 to 2**63 - 1, not {self.seed}")
