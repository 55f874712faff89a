"""What a row of the scoreboard provides."""

import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from ctr_infer import DataOptions, TrainingOptions, train_and_export

Figures = dict[str, float]


class Result(NamedTuple):
    contender: str
    cpu_seconds: float  # to learn, and for our models to export; judging is left out
    figures: Figures


class Task(Protocol):
    def baseline_results(self) -> Iterator[Result]: ...

    def model_results(self, seed: int, scratch: Path) -> Iterator[Result]: ...


def timed[T](work: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """Its result and its CPU seconds, without those of a compiler that builds the kernels."""
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def ship(model: str, data: Mapping[str, object], seed: int, scratch: Path) -> Path:
    """The bundle that a user gets who names only their data."""
    options = TrainingOptions(seed=seed, threads=1, device="cpu")
    return train_and_export(model, scratch / model, DataOptions(**data), options=options).folder
