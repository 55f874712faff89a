"""Columns, their roles and kinds: the one description of the data that every layer shares."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from functools import reduce
from operator import or_
from typing import Any, Self

PADDING = 0
UNKNOWN = 1
FIRST_ID = 2
NO_TIME = -(2**63)
HISTORY_LENGTH = "history_length"
SCORE, USER_VECTOR, ITEM_VECTOR = "score", "user_vector", "item_vector"  # outputs of graphs
POPULARITY_HALF_LIVES = (1 / 64, 1 / 16, 1 / 4)  # as shares of `Schema.trend_span`
RATE_HALF_LIFE = 1  # likewise, of the impressions behind an item's rates
POPULARITY_CODES = 1024  # an item's decayed count `n` is stored as `round(that * log(1 + n))`
PRINTED = "printed"  # the `notation` of ids that are a typed or nested cell's whole text
QUANTILE_STEPS = 16  # a multiple of 4, so that the quartiles are among them


class Task(StrEnum):
    """What a model is for."""

    RANKING = "ranking"  # scores the candidates that it is given
    RETRIEVAL = "retrieval"  # finds candidates in the whole catalogue


class Layout(StrEnum):
    """What one row of the user's file is."""

    EVENTS = "events"  # something a user did; negatives are sampled
    IMPRESSIONS = "impressions"  # something a user was shown, with a label
    SAMPLES = "samples"  # a label, a candidate, and the history as list columns
    TABLE = "table"  # a label and features, with no history

    @property
    def is_log(self) -> bool:
        """Whether a row's history is made of other rows."""
        return self in (Layout.EVENTS, Layout.IMPRESSIONS)


class Role(StrEnum):
    """Whom a column describes."""

    USER = "user"
    ITEM = "item"  # a candidate, and each item of a history
    CANDIDATE = "candidate"  # a candidate in this row only: its position, a table's column
    CONTEXT = "context"  # the request: device, page, time
    HISTORY = "history"  # a past event only: a rating, a price paid


class Kind(StrEnum):
    """How a column's values reach a model."""

    CATEGORY = "category"  # an int64 index
    LIST = "list"  # int64 indices along a last axis of any size, padded with PADDING
    NUMBER = "number"  # float32, NaN where missing
    TIME = "time"  # int64 seconds since 1970 in UTC, NO_TIME where missing
    VECTOR = "vector"  # float32 along a last axis of one size, NaN where missing
    WEIGHTED = "weighted"  # a list of float32 pairs, [..., L, 2]: an index and its weight
    HISTORY = "history"  # a list of item indices, oldest first: a history besides the main one

    @property
    def is_list(self) -> bool:
        """Whether a value has any number of members."""
        return self in (Kind.LIST, Kind.WEIGHTED, Kind.HISTORY)

    @property
    def is_single(self) -> bool:
        return not self.is_list and self != Kind.VECTOR

    @property
    def has_vocabulary(self) -> bool:
        return self == Kind.CATEGORY or self.is_list


class Group(StrEnum):
    """The part of a request that a graph input belongs to."""

    USER = "user"  # [U]
    CONTEXT = "context"  # [U]
    HISTORY = "history"  # [U, T], oldest first, padded on the right
    CANDIDATE = "candidate"  # [U, N]


@dataclass(frozen=True)
class Column:
    """One column that a model may use. Its size and statistics come from training rows."""

    name: str
    role: Role
    kind: Kind
    size: int = 0  # rows of a category's or list's table, PADDING and UNKNOWN included
    center: float = 0.0  # a number's typical value
    scale: float = 1.0  # and its typical spread, or a weighted list's total weight; positive
    quantiles: tuple[float, ...] = ()  # and its values at even steps from least to greatest
    missing: tuple[str, ...] = ()  # stands for no number, no user or no item, as an empty cell does
    separator: str = "|"  # between the members of a list that is written as text
    history: str | None = None  # the list column of a sample file that holds its past values
    codes: tuple[int, ...] = ()  # a number's values, if they are few and so may be only codes
    ids_of: str = ""  # a further history's: the item column, whose vocabulary and table it shares
    length: int = 0  # a vector's, or the most that a further history or an imported list keeps
    means: tuple[float, ...] = ()  # of a vector's numbers
    spreads: tuple[float, ...] = ()  # and their standard deviations
    notation: str = ""  # how training read what a value alone leaves open; see its kind's file

    @property
    def only_in_lists(self) -> bool:
        return self.history is not None and self.role == Role.HISTORY

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        typed = {"role": Role(fields["role"]), "kind": Kind(fields["kind"])}
        lists = ("quantiles", "missing", "codes", "means", "spreads")
        tuples = {key: tuple(fields.get(key, ())) for key in lists}
        return cls(**{**fields, **typed, **tuples})


@dataclass(frozen=True)
class Label:
    """An outcome that a ranker predicts."""

    name: str
    column: str
    test: str = ""  # what a positive's cell meets: "=click|buy" or ">=4"; by default it is 1

    @property
    def spec(self) -> str:
        """As `--label` takes it."""
        return f"{self.name}:" * (self.name != self.column) + self.column + self.test


@dataclass(frozen=True)
class LabelRate:
    """How common a label is, and how to tell which of a history's impressions had it."""

    mean: float  # over the training rows
    column: str | None = None  # if the history has one that says
    positives: tuple[tuple[float, float], ...] = ()  # closed ranges of its encoded values

    def is_positive(self, encoded: Any) -> Any:
        """Of an array or a tensor, as are the next two."""
        return reduce(or_, ((encoded >= low) & (encoded <= high) for low, high in self.positives))

    def is_known(self, encoded: Any) -> Any:
        are_indices = isinstance(self.positives[0][0], int)
        return encoded >= FIRST_ID if are_indices else abs(encoded) < float("inf")

    def is_skip(self, encoded: Any) -> Any:
        """An event that does not say what became of it is a positive."""
        return self.is_known(encoded) & ~self.is_positive(encoded)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        return replace(cls(**fields), positives=tuple(map(tuple, fields["positives"])))


@dataclass(frozen=True)
class Finding:
    """Why a column does not describe its own row."""

    column: str
    reason: str
    is_history: bool = False  # whether it still describes past events, or else is ignored

    def __str__(self) -> str:
        if self.is_history:
            return f"Column {self.column!r} describes only past events: {self.reason}."
        return f"Ignored column {self.column!r}: {self.reason}."


@dataclass(frozen=True)
class Input:
    """One input of a graph: a column as it appears in one group."""

    group: Group
    column: Column

    @property
    def name(self) -> str:
        return f"{self.group}.{self.column.name}"


def input_names(inputs: Collection[Input]) -> list[str]:
    """What a graph with these inputs is fed: a history comes with its length."""
    has_history = any(each.group == Group.HISTORY for each in inputs)
    return [each.name for each in inputs] + [HISTORY_LENGTH] * has_history


@dataclass(frozen=True)
class Schema:
    """The columns of a data set, and which of them are its keys.

    `user` and `item` name categories among `columns`. Where `time` is a real clock it is among
    them too, as a context column of kind TIME; where it only gives an order, it is not.
    """

    layout: Layout
    columns: tuple[Column, ...]
    item: str = ""  # only a table may have none
    user: str | None = None
    time: str | None = None
    labels: tuple[Label, ...] = ()  # an event log has none
    weight: str | None = None
    negative_rate: float = 1.0  # the share of the first label's negatives that the log kept
    max_history: int = 100
    window: int | None = None  # if the history grew for counting's sake, the rest read so much
    repeats: bool = False  # whether users come back to items that they have had
    trend_span: int = 0  # seconds that the first log covered, if it was split by its clock
    rates: tuple[LabelRate, ...] = ()  # of each label, in an impression log
    has_skips: bool = False  # whether a ranker's history has the first label's negatives too
    ignored: tuple[str, ...] = ()  # columns of the files that no model is given
    decimal: str | None = None  # "." or ",": settles what 1.382 means in a file
    day_first: bool | None = None  # settles what 01/02/2024 means
    missing: tuple[str, ...] = ()  # what stands for a missing number in every column
    delimiters: tuple[str, ...] = ()  # of the training files, for whose like `decimal` holds
    quantity: str | None = None  # where this column is negative, an event log's row is a return
    where: tuple[str, ...] = ()  # tests, as --where takes them, that a row of a log must pass
    item_separator: str = ""  # between the items of a log's row, if training's had several
    takes_rows_as_given: bool = False  # as before format 3: a list or a placeholder is an item
    keeps_copies: bool = True  # rows that were logged twice
    folds: bool | None = False  # whether outcomes have rows of their own; None if they might
    request: str | None = None  # the column that says which rows were scored together
    has_ordered_ties: bool = False  # whether events with one time happened in the file's order
    delay: int = 0  # seconds before a request, in which no event is known to it
    slow_outcomes: tuple[tuple[str, int], ...] = ()  # columns that take longer, and their delays
    has_raw_types: bool = False  # whether durations, periods and bytes are read as they are stored
    has_catalogue: bool = True  # or else, as in some imported models, requests bring attributes
    findings: tuple[Finding, ...] = field(default=(), compare=False)  # inference's, for people

    @property
    def label(self) -> str | None:
        """The column of the first label, whose positives make a user's history."""
        return self.labels[0].column if self.labels else None

    @property
    def outputs(self) -> dict[str, str]:
        """By label, the output of a ranker's graph that predicts it. The first is `score`."""
        first, *others = [label.name for label in self.labels] or ["label"]
        return {first: SCORE} | {name: f"{SCORE}.{name}" for name in others}

    @property
    def label_facts(self) -> dict[str, str]:
        """By label, the fact of the stored rows that holds it: `label`, then `label.<name>`."""
        return {name: output.replace(SCORE, "label", 1) for name, output in self.outputs.items()}

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that say who, what, when, with which outcomes, and how much a row counts."""
        names = (self.user, self.item, self.time, *(x.column for x in self.labels), self.weight)
        return tuple(dict.fromkeys(filter(None, names)))

    @property
    def clock(self) -> Column | None:
        """The column that says when each row happened, if there is one."""
        return next((column for column in self.columns if column.name == self.time), None)

    @property
    def past_times(self) -> Input | None:
        """When each event of a history happened, which only a log with a clock knows."""
        return Input(Group.HISTORY, self.clock) if self.clock and self.layout.is_log else None

    @property
    def has_trends(self) -> bool:
        """Whether an item's recent popularity can be known, with no held-out row before it."""
        return self.trend_span > 0

    @property
    def has_printed_ids(self) -> bool:
        """Whether training took its files as they stood, as format 1's did."""
        return any(column.notation == PRINTED for column in self.columns)

    @property
    def has_history(self) -> bool:
        return self.layout != Layout.TABLE

    def with_role(self, *roles: Role) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.role in roles)

    def follows_from_id(self, column: Column) -> bool:
        """Whether the catalogue has this attribute of an item, so a request may leave it out."""
        return self.has_catalogue and column.role == Role.ITEM and column.name != self.item

    @property
    def further_histories(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.kind == Kind.HISTORY)

    @property
    def outcomes(self) -> tuple[Column, ...]:
        """What became of past impressions. A history may leave these out, and they are missing."""
        return self.with_role(Role.HISTORY) if self.layout == Layout.IMPRESSIONS else ()

    @property
    def skips(self) -> LabelRate | None:
        """The first label's rate, if a history can say which of its events were skipped."""
        return next((each for each in self.rates[:1] if each.column), None)

    def reads_skips(self, inputs: Collection[str]) -> bool:
        """Whether a graph with these inputs takes every impression, or else only positives."""
        is_ranker = any(name.startswith(f"{Group.CANDIDATE}.") for name in inputs)
        return self.has_skips and is_ranker and f"{Group.HISTORY}.{self.label}" in inputs

    def markers(self, name: str | None) -> tuple[str, ...]:
        """A column's `missing`: the user's stand for nobody, and the item's pad histories."""
        return next((column.missing for column in self.columns if column.name == name), ())

    def with_markers(self, name: str | None, markers: tuple[str, ...]) -> Self:
        columns = (replace(c, missing=markers) if c.name == name else c for c in self.columns)
        return replace(self, columns=tuple(columns))

    def inputs(self) -> tuple[Input, ...]:
        """Every input that the data can supply, besides HISTORY_LENGTH. A model uses a subset."""
        past_times = (self.past_times.column,) if self.past_times else ()
        past = self.with_role(Role.ITEM, Role.HISTORY) + past_times
        groups = {
            Group.USER: self.with_role(Role.USER),
            Group.CONTEXT: self.with_role(Role.CONTEXT),
            Group.HISTORY: past if self.has_history else (),
            Group.CANDIDATE: self.with_role(Role.ITEM, Role.CANDIDATE),
        }
        return tuple(Input(group, column) for group in groups for column in groups[group])

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        typed = {
            "layout": Layout(fields["layout"]),
            "columns": tuple(map(Column.from_dict, fields["columns"])),
            "labels": tuple(Label(**each) for each in fields["labels"]),
            "rates": tuple(map(LabelRate.from_dict, fields["rates"])),
            "findings": tuple(Finding(**each) for each in fields["findings"]),
            **{key: tuple(fields[key]) for key in ("ignored", "missing", "delimiters", "where")},
            "slow_outcomes": tuple(map(tuple, fields["slow_outcomes"])),
        }
        return cls(**{**fields, **typed})
