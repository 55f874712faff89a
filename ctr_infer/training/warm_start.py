"""Carries a finished run's weights over to a model whose vocabularies have grown."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from ctr_infer.data import DataOptions
from ctr_infer.data.read.sources import Files, digest, expand
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.models import Model, Settings, model_class
from ctr_infer.reporter import Reporter
from ctr_infer.schema import UNKNOWN, Schema
from ctr_infer.storage.manifest import RUN
from ctr_infer.training.run import misfit, stored_weights, trained_rows
from ctr_infer.training.weights import Tensors, state_of


class PreviousRun:
    """The run that `--init-from` names. Its weights stay on disk until they are copied."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.manifest = RUN.open(self.folder)
        self.schema = Schema.from_dict(self.manifest["schema"])

    def knowledge(self, data: DataOptions, reporter: Reporter) -> dict[str, Any]:
        """What `load_dataset` needs in order to read a new log as this run's sequel."""
        return {
            "earlier": Encoding.load(self.folder, self.schema),
            "trained": trained_rows(self.folder),
            "logs": self._logs(data, reporter) if self.schema.layout.is_log else [],
        }

    def _logs(self, data: DataOptions, reporter: Reporter) -> list[Files]:
        """Those of this run and its ancestors that are still as they were.

        Requests bring whole histories, so a model must not learn from one day's alone.
        """
        logs = self.manifest["logs"]
        if data.history is not None:
            given = list(map(digest, expand(data.history)))
            others = [log for log in logs if [each["sha256"] for each in log] != given]
            if len(others) == len(logs):  # a new --history replaces them
                return []
            logs = others
        again = {
            digest(x)
            for own in (data.data, data.valid, data.test)
            if own is not None
            for x in expand(own)
        }
        logs = [[each for each in log if each["sha256"] not in again] for log in logs]
        gone = [each for log in logs for each in log if not _is_intact(**each)]
        found = [tuple(Path(each["path"]) for each in log if each not in gone) for log in logs]
        if (lost := ", ".join(each["path"] for each in gone)) or not self.manifest["logs"]:
            why = f"{lost:.200} cannot be found unchanged" if lost else "it has no record of them"
            reporter.note(
                f"The earlier run's logs are not all used as history, since {why}. Unless --data "
                "has their events too, give them as --history: requests will have whole histories."
            )
        return list(filter(None, found))

    def data_options(self, given: DataOptions) -> DataOptions:
        """How the run sampled its rows and bounded its vocabularies, unless the user says anew."""
        own = self.manifest["config"]["data"]
        kept = ("split", "negatives", "min_count", "max_vocabulary")
        known = dict.fromkeys([*own.get("known_before", ()), *given.known_before])
        unsaid = {name: own.get(name) for name in kept if getattr(given, name) is None}
        return replace(given, **unsaid, known_before=tuple(known))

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


def _is_intact(path: str, sha256: str) -> bool:
    try:
        return Path(path).is_file() and digest(Path(path)) == sha256
    except OSError:
        return False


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
