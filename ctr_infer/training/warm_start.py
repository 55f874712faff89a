"""Carries a finished run's weights over to a model whose vocabularies have grown."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from ctr_infer.data import DataOptions
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.models import Model, Settings, model_class
from ctr_infer.schema import UNKNOWN, Schema
from ctr_infer.storage.manifest import RUN
from ctr_infer.training.run import misfit, stored_weights, trained_rows
from ctr_infer.training.weights import Tensors, state_of


class EarlierRun:
    """The run that `--init-from` names. Its weights stay on disk until they are copied."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.manifest = RUN.open(self.folder)
        self.schema = Schema.from_dict(self.manifest["schema"])

    def knowledge(self) -> dict[str, Any]:
        """What `prepare` needs in order to read a new log as this run's sequel."""
        return {
            "earlier": Encoding.load(self.folder, self.schema),
            "trained": trained_rows(self.folder),
        }

    def data_options(self, given: DataOptions) -> DataOptions:
        """How the run sampled its rows and bounded its vocabularies, unless the user says anew."""
        own = {
            name: self.manifest["identity"][f"options.{name}"]
            for name in ("split", "negatives", "min_count", "max_vocabulary")
            if getattr(given, name) is None
        }
        return replace(given, **own)

    def settings(self, model: str, given: Mapping[str, object]) -> Settings:
        """The run's own, which the user may repeat but not change."""
        if model != self.manifest["model"]:
            raise InputError(f"{self.folder} is a run of {self.manifest['model']}, not of {model}")
        own = self.manifest["settings"]
        settings = model_class(model).Settings.parse({**own, **given})
        for name, value in asdict(settings).items():
            if value != own.get(name, value):
                raise InputError(
                    f"{self.folder} was trained with {name}={own[name]}, which --init-from "
                    f"keeps; leave out {name}={value}"
                )
        return settings

    def copy_into(self, model: Model) -> None:
        try:
            grow_into(model, stored_weights(self.folder, self.manifest, model), self.schema)
        except ValueError:
            raise misfit(self.folder, self.manifest) from None


def grow_into(model: Model, stored: Tensors, schema: Schema) -> None:
    """Copies the weights of a model of `schema`. A `ValueError` says that they do not fit."""
    state, sizes = state_of(model), {column.name: column.size for column in schema.columns}
    if stored.keys() != state.keys():
        raise ValueError("the tensors have other names")
    for name, new in state.items():
        old = stored[name]
        if old.shape == new.shape:
            new.copy_(old)
            continue
        # A layer says which columns share its rows. One that does not has a single column.
        columns = getattr(model.get_submodule(name.rpartition(".")[0]), "columns", None)
        before = [sizes[each.name] for each in columns] if columns else [len(old)]
        after = [each.size for each in columns] if columns else [len(new)]
        if old.shape[1:] != new.shape[1:] or (sum(before), sum(after)) != (len(old), len(new)):
            raise ValueError(f"{name} has another shape")
        _grow(old.split(before), new.split(after))


def _grow(before: Sequence[Tensor], after: Sequence[Tensor]) -> None:
    """New ids follow a column's known ones, and start where "unknown" has got to."""
    for old, new in zip(before, after, strict=True):
        new[: len(old)] = old
        if new.is_floating_point():  # a cross's random codes stay, or new ids would all be one
            new[len(old) :] = old[UNKNOWN]
