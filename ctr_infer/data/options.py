"""What a user can say about their data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_HISTORY

SPLITS = ("auto", "time", "last", "random")
FILES = ("data", "valid", "test", "items", "users", "history", "schema")
TABLE_MIN_COUNT = 2  # a value seen once can only be memorised
MEMORY = 2.0  # GB
LEAST_MEMORY = 0.25
LEAST_NEGATIVE_RATE = 1e-6


class ArrowTable(Protocol):
    """A pandas or polars DataFrame, an Arrow table, or any other that converts to one."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Data = str | Path | ArrowTable


def check_memory(memory: float) -> None:
    if not LEAST_MEMORY <= memory < 10**6:
        raise InputError(
            f"--memory is {memory:g}. It is in GB, and must be {LEAST_MEMORY} or more."
        )


def check_negative_rate(rate: float | None) -> None:
    if rate is not None and not LEAST_NEGATIVE_RATE <= rate <= 1:
        raise InputError(
            f"--negative-rate is {rate:g}. It is the share of negatives that were kept, from "
            f"{LEAST_NEGATIVE_RATE:g} to 1: 0.1 for one in ten."
        )


@dataclass(frozen=True)
class DataOptions:
    """Files, globs or tables, the names of their key columns, and how to make samples of them."""

    data: Data | None = None  # None means the synthetic log
    valid: Data | None = None
    test: Data | None = None
    items: Data | None = None
    users: Data | None = None
    schema: str | Path | None = None
    user: str | None = None
    item: str | None = None
    time: str | None = None
    label: str | Sequence[str] | None = None  # one or several of "click", "liked:rating>=4", ...
    weight: str | None = None
    split: str | None = None  # one of SPLITS; by default "auto", or that of the run in --init-from
    max_history: int | None = None  # 100, more where items repeat, or that of --init-from
    negatives: int | None = None  # sampled for each positive of an event log; by default 1
    categories: Sequence[str] = ()  # columns of numbers that are only codes
    user_columns: Sequence[str] = ()  # the user's, besides those that are inferred to be
    missing: Sequence[str] = ()  # what stands for a missing number, such as "-1"
    min_count: int | None = None  # rarer ids are unknown; by default 1, or 2 in a table
    max_vocabulary: int | None = None  # a column keeps this many of its commonest ids
    memory: float = MEMORY  # GB for sorting, joining and counting; the rest is done on disk
    cache: str | Path | None = None  # a folder that keeps prepared data for later runs
    ignore: Sequence[str] = ()  # columns that no model is given
    known_before: Sequence[str] = ()  # columns that a request has, though they look like outcomes
    history: Data | None = None  # events or lists from before the log, which are only history
    negative_rate: float | None = None  # the share of the first label's negatives that was kept
    where: str | Sequence[str] = ()  # only rows that pass these tests count: "event!=remove"
    request: str | None = None  # the column that says which rows were scored together
    delay: str | Sequence[str] = ()  # until outcomes are known: "90s", "purchase=30d"; a minute
    ties: str | None = None  # "ordered" if events with one time happened in the file's order

    def __post_init__(self) -> None:
        if self.split not in (None, *SPLITS):
            raise InputError(f"--split is {self.split!r}. Use one of {', '.join(SPLITS)}.")
        if self.ties not in (None, "ordered"):
            raise InputError(f"--ties is {self.ties!r}. It takes only 'ordered'.")
        for name in ("max_history", "negatives", "min_count", "max_vocabulary"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise InputError(f"--{name.replace('_', '-')} is {count}. It must be 1 or more.")
        if self.max_history and self.max_history > MAX_HISTORY:
            raise InputError(f"--max-history is {self.max_history:,}. The most is {MAX_HISTORY:,}.")
        check_negative_rate(self.negative_rate)
        check_memory(self.memory)
        for name in ("categories", "user_columns", "missing", "ignore", "known_before"):
            if isinstance(text := getattr(self, name), str):
                raise InputError(f"{name} takes a list, such as [{text!r}].")
        for name in ("valid", "test", "items", "users", "history"):
            if self.data is None and getattr(self, name) is not None:
                raise InputError(f"--{name} needs --data: name the file to train on.")


def min_count(options: DataOptions, has_history: bool) -> int:
    return options.min_count or (1 if has_history else TABLE_MIN_COUNT)
