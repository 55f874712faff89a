"""What a user can say about their data."""

from dataclasses import dataclass
from pathlib import Path

from ctr_infer.errors import InputError

SPLITS = ("auto", "time", "last", "random")


@dataclass(frozen=True)
class DataOptions:
    """Files (or globs), the names of their key columns, and how to make samples of them."""

    data: str | Path | None = None  # None means the synthetic log
    valid: str | Path | None = None
    test: str | Path | None = None
    items: str | Path | None = None
    users: str | Path | None = None
    schema: str | Path | None = None
    user: str | None = None
    item: str | None = None
    time: str | None = None
    label: str | None = None
    weight: str | None = None
    split: str = "auto"
    max_history: int = 100
    negatives: int = 1  # sampled for each positive of an event log

    def __post_init__(self) -> None:
        if self.split not in SPLITS:
            raise InputError(f"--split is {self.split!r}. Use one of {', '.join(SPLITS)}.")
        for flag, count in (("--max-history", self.max_history), ("--negatives", self.negatives)):
            if count < 1:
                raise InputError(f"{flag} is {count}. It must be 1 or more.")
        for name in ("valid", "test", "items", "users"):
            if self.data is None and getattr(self, name) is not None:
                raise InputError(f"--{name} needs --data: name the file to train on.")
