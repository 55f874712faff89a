"""The training flags, which `ctr-train` and `ctr-export` share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any

from typer import Option

from ctr_infer.cli.command import comma_separated, require_files
from ctr_infer.cli.model_list import model_names
from ctr_infer.config import DEMO_EPOCHS, Config, TrainingOptions
from ctr_infer.data.options import FILES, MEMORY, TABLE_MIN_COUNT, DataOptions
from ctr_infer.errors import InputError
from ctr_infer.schema import Schema

_REFIT = (
    "After validating, train afresh on all rows, or ship the model that was validated. "
    "By default, it goes on to learn the held-out rows, unless a trial shows that to harm."
)


def _flag(metavar: str, description: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=description)


@dataclass(frozen=True)
class TrainingFlags:
    """Named as the fields of `DataOptions` and `TrainingOptions`."""

    model: Annotated[str | None, _flag("NAME", "With --help, its settings.", "--model")] = None
    config: Annotated[str | None, _flag("FILE", "A run's config.toml; flags override it.")] = None
    data: Annotated[str | None, _flag("FILE", "Training rows; by default a synthetic log.")] = None
    valid: Annotated[str | None, _flag("FILE", "Validation rows, instead of a split.")] = None
    test: Annotated[str | None, _flag("FILE", "Test rows.")] = None
    items: Annotated[str | None, _flag("FILE", "Attributes to join by item.")] = None
    users: Annotated[str | None, _flag("FILE", "Attributes to join by user.")] = None
    history: Annotated[str | None, _flag("FILE", "Users' events or lists from before the log.")] = (
        None
    )
    schema: Annotated[str | None, _flag("FILE", "An edited schema.toml.")] = None
    user: Annotated[str | None, _flag("COLUMN", "Who did it.")] = None
    item: Annotated[str | None, _flag("COLUMN", "To what.")] = None
    time: Annotated[str | None, _flag("COLUMN", "When, or in which order.")] = None
    label: Annotated[
        list[str] | None, _flag("SPEC", "COLUMN, COLUMN=a|b or COLUMN>=4; repeatable.")
    ] = None
    weight: Annotated[str | None, _flag("COLUMN", "How much the row counts.")] = None
    request: Annotated[str | None, _flag("COLUMN", "Which rows were scored together.")] = None
    where: Annotated[list[str] | None, _flag("TEST", "Keep rows that pass; repeatable.")] = None
    delay: Annotated[
        list[str] | None, _flag("[LABEL=]TIME", "Until outcomes are known; 60s. Repeatable.")
    ] = None
    ties: Annotated[str | None, _flag("ordered", "Equal times are in the file's order.")] = None
    split: Annotated[str | None, _flag("HOW", "auto (the default), time, last or random.")] = None
    max_history: Annotated[
        int | None, _flag("N", f"Newest events kept; by default {Schema.max_history}.")
    ] = None
    negatives: Annotated[int | None, _flag("N", "Sampled for each event; by default 1.")] = None
    negative_rate: Annotated[float | None, _flag("R", "The share of negatives kept.")] = None
    ignore: Annotated[str | None, _flag("A,B", "Columns to leave out.")] = None
    known_before: Annotated[str | None, _flag("A,B", "Known in a request; no outcomes.")] = None
    categories: Annotated[str | None, _flag("A,B", "Numbers that are only codes.")] = None
    user_columns: Annotated[str | None, _flag("A,B", "The user's, so computed once.")] = None
    missing: Annotated[list[str] | None, _flag("TEXT", "A missing number; repeatable.")] = None
    min_count: Annotated[
        int | None, _flag("N", f"Rarer ids are unknown; 1, or {TABLE_MIN_COUNT} in a table.")
    ] = None
    max_vocabulary: Annotated[int | None, _flag("N", "The most ids that a column keeps.")] = None
    memory: Annotated[float | None, _flag("GB", f"More goes to disk; by default {MEMORY:g}.")] = (
        None
    )
    cache: Annotated[str | None, _flag("FOLDER", "Keeps prepared data for reuse.")] = None

    epochs: Annotated[int | None, _flag("N", f"At most; {DEMO_EPOCHS} in a demo.")] = None
    patience: Annotated[int | None, _flag("N", "Epochs to wait for a gain.")] = None
    batch_size: Annotated[int | None, _flag("N", "Labelled rows in a step.")] = None
    learning_rate: Annotated[float | None, _flag("RATE", "For AdamW.")] = None
    seed: Annotated[int | None, _flag("N", "For splits, weights and batches; by default 0.")] = None
    refit: Annotated[bool | None, Option("--refit/--no-refit", help=_REFIT)] = None
    resume: Annotated[bool, Option("--resume", help="Continue after an interruption.")] = False
    init_from: Annotated[str | None, _flag("RUN", "Start from its model and weights.")] = None
    threads: Annotated[int | None, _flag("N", "By default, one per core.")] = None
    device: Annotated[str | None, _flag("NAME", "cpu, cuda, cuda:N; auto prefers a GPU.")] = None

    embedding_dim: Annotated[int | None, _flag("N", "Short for --set embedding_dim=N.")] = None
    set: Annotated[list[str] | None, _flag("KEY=VALUE", "A model's setting; repeatable.")] = None

    def given(self) -> list[str]:
        """The flags that differ from their defaults."""
        names = [each.name for each in fields(self) if getattr(self, each.name) != each.default]
        return ["--" + name.replace("_", "-") for name in names]

    def configuration(self) -> Config:
        if not (self.model or self.config or self.init_from):
            raise InputError(f"choose a model with --model: {', '.join(model_names())}")
        said = {x: each for x, each in vars(self).items() if each not in (None, [])}
        for name in said.keys() & {"categories", "user_columns", "ignore", "known_before"}:
            said[name] = comma_separated(said[name])
        if len(said.get("label", ())) == 1:
            (said["label"],) = said["label"]
        data, options = (
            {each.name: said[each.name] for each in fields(cls) if each.name in said}
            for cls in (DataOptions, TrainingOptions)
        )
        config = Config.merged(self.model, data, self._settings(), options, self.config)
        require_files(*(getattr(config.data, name) for name in FILES))
        return config

    def _settings(self) -> dict[str, str]:
        shorthand = [] if self.embedding_dim is None else [f"embedding_dim={self.embedding_dim}"]
        settings: dict[str, str] = {}
        for pair in shorthand + (self.set or []):
            key, equals, value = (part.strip() for part in pair.partition("="))
            if not equals:
                raise InputError(f"--set takes key=value, not {pair!r}")
            if settings.setdefault(key, value) != value:
                raise InputError(f"the setting {key} is given as both {settings[key]} and {value}")
        return settings


def with_training_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer each field of `TrainingFlags` in place of the command's first parameter."""
    shared = inspect.signature(TrainingFlags).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        command(TrainingFlags(**{name: values.pop(name) for name in shared}), **values)

    expanded.__dict__["__signature__"] = inspect.Signature([*own, *shared.values()])
    return expanded
