"""Several models on the same rows, which are read once."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory

from ctr_infer.data import DataOptions
from ctr_infer.errors import InputError
from ctr_infer.models import MODELS, Settings, model_class, parse_settings
from ctr_infer.models.settings import setting_name
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.schema import Schema, Task
from ctr_infer.storage.manifest import MANIFEST, RUN, Manifest
from ctr_infer.storage.staging import check_replaceable, staged
from ctr_infer.training.device import find_device, repeatable
from ctr_infer.training.job import read, write_run
from ctr_infer.training.options import TrainingOptions

ALL = "all"


def compare(
    models: Sequence[str] | str,
    out: str | Path,
    data: DataOptions | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    options: TrainingOptions | None = None,
    overwrite: bool = False,
    reporter: Reporter = SILENT,
) -> dict[str, Manifest]:
    """Trains each model as `train` would, into `out/<model>`, and returns the runs' manifests.

    `"all"` means every ranker that suits the data. A setting goes to the models that have it.
    """
    out, data, options = Path(out), data or DataOptions(), options or TrainingOptions()
    rankers = [name for name, model in MODELS.items() if model.task == Task.RANKING]
    names = rankers if models == ALL else [models] if isinstance(models, str) else models
    chosen = _share_out(names, settings or {})
    device, synthetic = find_device(options.device), data.data is None
    if (out / MANIFEST).exists():
        raise InputError(f"{out} holds one model; choose another --out for several")
    for name in chosen:
        check_replaceable(out / name, RUN, overwrite, synthetic)

    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", "data.", out) as scratch:
        dataset = read(data, Path(scratch), options.seed, reporter)
        with repeatable(options.seed, options.threads, device):
            objections = {name: _objection(name, chosen[name], dataset.schema) for name in chosen}
        for name, objection in objections.items():
            if objection and models != ALL:
                raise objection
            if objection:
                reporter.note(f"Left out {name}: {objection}")
                del chosen[name]
        for number, name in enumerate(chosen, 1):
            reporter.milestone(f"Training {name}, {number} of {len(chosen)}")
            if dataset.schema.weight and getattr(MODELS[name], "scores_expected_weight", False):
                reporter.note(f"{name} weighs only positives, in its metrics too.")
            with (
                staged(out / name, RUN, overwrite=overwrite, synthetic=synthetic) as stage,
                repeatable(options.seed, options.threads, device),
            ):
                write_run(stage, name, chosen[name], dataset, options, reporter)
    return {name: RUN.read(out / name) for name in chosen}


def _share_out(names: Sequence[str], settings: Mapping[str, object]) -> dict[str, Settings]:
    if not names:
        raise InputError(f"choose models with --model: {', '.join(MODELS)}")
    if len({model_class(name).task for name in names}) > 1:
        raise InputError("rankers and retrieval models have no metric in common; train them apart")
    given = {setting_name(key): value for key, value in settings.items()}
    known = {name: {each.name for each in fields(model_class(name).Settings)} for name in names}
    if stray := given.keys() - set().union(*known.values()):
        raise InputError(f"None of the models has a setting {min(stray)!r}. See ctr-train --list.")
    return {
        name: parse_settings(MODELS[name], {key: given[key] for key in keys & given.keys()})
        for name, keys in known.items()
    }


def _objection(name: str, settings: Settings, schema: Schema) -> InputError | None:
    """Why a model cannot work on the data. It is better heard before the others have trained."""
    try:
        MODELS[name](schema, settings)
    except InputError as error:
        return error
    return None
