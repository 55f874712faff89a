"""Everything that decides a run: its model, data, settings and training.

What the caller gives overrides config.toml, and that overrides the run in --init-from. Inference
only fills the blanks that are left, and the run's own config.toml has none.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args, get_origin, get_type_hints

from ctr_infer.data.options import FILES, DataOptions
from ctr_infer.data.read.formats.toml import read_toml, toml_text
from ctr_infer.errors import InputError
from ctr_infer.storage.manifest import RUN

if TYPE_CHECKING:  # the models import torch, which a command's --help must not wait for
    from ctr_infer.models.recipe import Recipe

DEMO_EPOCHS = 3  # the synthetic log is there for a quick first look
CONTINUING = 0.25  # of the usual learning rate, which would wipe out what a run has learnt

_RECIPE = ("epochs", "patience", "batch_size", "learning_rate")
_TABLES = ("data", "settings", "training", "schema")
_PREAMBLE = """\
# `ctr-train --config` trains this again, and flags override it. [data] and [training] hold flags,
# with _ for -, and [schema] is as schema.toml. Whatever you delete is inferred from the data.
"""


class _Unsaid(int):
    """A default that can be told from the same number when it is given."""


DEFAULT_SEED = _Unsaid(0)


@dataclass(frozen=True)
class TrainingOptions:
    """Where one of the first four is `None`, the model's `Recipe` decides."""

    epochs: int | None = None
    patience: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    seed: int = DEFAULT_SEED
    # After validating, go on with the held-out rows; or if true start afresh; or if false stop.
    refit: bool | None = None
    threads: int | None = None  # by default, as many as torch is set to use
    device: str = "auto"  # a GPU if there is one; or cpu, cuda or cuda:N
    resume: bool = False  # carry on from the checkpoint that an interrupted run left
    init_from: str | Path | None = None  # a finished run, whose weights are the start

    def __post_init__(self) -> None:
        for name in (*_RECIPE, "threads"):
            value = getattr(self, name)
            only_grows = name == "epochs" and value == 0 and self.init_from
            if value is not None and not (0 < value < math.inf or only_grows):
                raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}")
        if not 0 <= self.seed < 2**63:
            raise InputError(f"--seed must be from 0 to 2**63 - 1, not {self.seed}")

    def with_recipe(self, recipe: Mapping[str, Any]) -> Self:
        return replace(self, **{name: recipe[name] for name in _RECIPE})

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


@dataclass(frozen=True)
class Config:
    model: str
    data: DataOptions
    settings: Mapping[str, object]
    options: TrainingOptions

    @classmethod
    def of(
        cls,
        model: str | None,
        data: DataOptions | None = None,
        settings: Mapping[str, object] | None = None,
        options: TrainingOptions | None = None,
        file: str | Path | None = None,
    ) -> Self:
        return cls.merged(model, _given(data), settings or {}, _given(options), file)

    @classmethod
    def merged(
        cls,
        model: str | None,
        data: dict[str, Any],
        settings: Mapping[str, object],
        options: dict[str, Any],
        file: str | Path | None,
    ) -> Self:
        """From the fields of `DataOptions` and `TrainingOptions` that were given."""
        own = _read(Path(file).expanduser()) if file else {}
        own = {name: {} for name in _TABLES} | own
        if model and own.get("model", model) != model:  # these were chosen for the file's model
            own["settings"] = {}
            own["training"] |= dict.fromkeys(_RECIPE)
        if own["schema"]:
            own["data"]["schema"] = file
        data = data | {
            name: None for name in FILES[1:] if isinstance(data.get(name), str) and not data[name]
        }
        chosen = TrainingOptions(**own["training"] | options)
        model = model or own.get("model") or _model_of(chosen.init_from)
        if not model:
            raise InputError("choose a model with --model; ctr-train --list describes them")
        return cls(
            model,
            DataOptions(**own["data"] | data),
            {**own["settings"], **settings},
            chosen,
        )


def config_text(tables: Mapping[str, Any]) -> str:
    return _PREAMBLE + toml_text(tables, inline="columns")


def with_base_names(tables: Mapping[str, Any]) -> dict[str, Any]:
    """For a bundle, which travels further than a path should."""

    def short(table: Mapping[str, Any], *paths: str) -> dict[str, Any]:
        return {**table} | {key: Path(table[key]).name for key in paths if table.get(key)}

    data, training = short(tables["data"], *FILES), short(tables["training"], "init_from")
    return {**tables, "data": data, "training": training}


def _model_of(run: str | Path | None) -> str | None:
    return RUN.read(Path(run))["model"] if run else None


def _given(options: DataOptions | TrainingOptions | None) -> dict[str, Any]:
    own = {x: getattr(options, x.name) for x in fields(options)} if options else {}
    return {x.name: value for x, value in own.items() if value is not x.default}


def _read(path: Path) -> dict[str, Any]:
    if path.exists() and not path.is_file():
        raise InputError(f"--config takes a file, such as RUN/config.toml, and {path} is not one")
    tables = read_toml(path)
    _check(path, "", tables, {"model": str} | dict.fromkeys(_TABLES, dict))
    _check(path, "data.", tables.get("data", {}), get_type_hints(DataOptions))
    _check(path, "training.", tables.get("training", {}), get_type_hints(TrainingOptions))
    return tables


def _check(path: Path, prefix: str, table: Mapping[str, Any], types: Mapping[str, Any]) -> None:
    for key, value in table.items():
        if key not in types:
            raise InputError(f"{path} cannot have {prefix}{key}. Choose from {', '.join(types)}.")
        if not _is_a(value, types[key]):
            raise InputError(f"In {path}, {prefix}{key} has the wrong type: {value!r}.")


def _is_a(value: Any, hint: Any) -> bool:
    if get_origin(hint) is Sequence:
        return isinstance(value, list) and all(isinstance(each, str) for each in value)
    if get_args(hint):
        return any(_is_a(value, each) for each in get_args(hint))
    return type(value) is hint or (type(value), hint) == (int, float)
