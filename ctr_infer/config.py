"""How to train, whatever the model and the data."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ctr_infer.errors import InputError

if TYPE_CHECKING:  # the models import torch, which a command's --help must not wait for
    from ctr_infer.models.recipe import Recipe

DEMO_EPOCHS = 3  # the synthetic log is there for a quick first look
CONTINUING = 0.25  # of the usual learning rate, which would wipe out what a run has learnt


@dataclass(frozen=True)
class TrainingOptions:
    """Where one of the first four is `None`, the model's `Recipe` decides."""

    epochs: int | None = None
    patience: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    # After validating, go on with the held-out rows; or if true start afresh; or if false stop.
    refit: bool | None = None
    threads: int | None = None  # by default, as many as torch is set to use
    device: str = "auto"  # a GPU if there is one; or cpu, cuda or cuda:N
    resume: bool = False  # carry on from the checkpoint that an interrupted run left
    init_from: str | Path | None = None  # a finished run, whose weights are the start

    def __post_init__(self) -> None:
        for name in ("epochs", "patience", "batch_size", "learning_rate", "threads"):
            value = getattr(self, name)
            only_grows = name == "epochs" and value == 0 and self.init_from
            if value is not None and not (0 < value < math.inf or only_grows):
                raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}")
        if not 0 <= self.seed < 2**63:
            raise InputError(f"--seed must be from 0 to 2**63 - 1, not {self.seed}")

    def overrule(self, recipe: "Recipe", *, demo: bool) -> "Recipe":
        if self.init_from:
            recipe = recipe.slowed(CONTINUING)
        epochs = DEMO_EPOCHS if demo else recipe.epochs
        return replace(
            recipe,
            epochs=epochs if self.epochs is None else self.epochs,
            patience=self.patience or recipe.patience,
            batch_size=self.batch_size or recipe.batch_size,
            learning_rate=self.learning_rate or recipe.learning_rate,
        )
