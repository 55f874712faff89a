"""Several models on the same rows, which are read once."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path

from ctr_infer.config import Config, TrainingOptions
from ctr_infer.data import DataOptions
from ctr_infer.data.prepare.job import without_pipes
from ctr_infer.errors import InputError
from ctr_infer.models import MODELS, model_class
from ctr_infer.models.settings import setting_name
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.schema import Schema, Task
from ctr_infer.storage.manifest import MANIFEST, RUN, Manifest
from ctr_infer.storage.staging import check_replaceable
from ctr_infer.training import process_group
from ctr_infer.training.checkpoints.identity import identify_data
from ctr_infer.training.device import find_device, repeatable
from ctr_infer.training.job import Job, rank_zero_stage, read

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
    if options.init_from:
        raise InputError("--init-from continues one run; name its model alone, or none")
    jobs = {
        n: Job(Config(n, data, own, options), out / n, overwrite, reporter)
        for n, own in chosen.items()
    }
    if process_group.is_rank_zero():
        if (out / MANIFEST).exists():
            raise InputError(f"{out} holds one model; choose another --out for several")
        for job in jobs.values():
            check_replaceable(job.out, RUN, overwrite or options.resume, synthetic)
        out.mkdir(parents=True, exist_ok=True)

    # A stage that is never written: its scratch folder is cleared by the next command after a kill.
    with rank_zero_stage(out / ".data", overwrite=False, synthetic=synthetic) as shared:
        data = without_pipes(data, shared.scratch)
        dataset, identity = read(data, shared.scratch, options.seed, reporter), identify_data(data)
        with repeatable(options.seed, options.threads, device):
            objections = {name: _objection(job, dataset.schema) for name, job in jobs.items()}
        for name, objection in objections.items():
            if objection and models != ALL:
                raise objection
            if objection:
                reporter.note(f"Left out {name}: {objection}")
                del jobs[name]
        for number, (name, job) in enumerate(jobs.items(), 1):
            reporter.milestone(f"Training {name}, {number} of {len(jobs)}")
            if dataset.schema.weight and getattr(MODELS[name], "scores_expected_weight", False):
                reporter.note(f"{name} weighs only positives, in its metrics too.")
            with job.staged(synthetic=synthetic) as stage:
                job.write(stage, identity, lambda: dataset)
    return {name: RUN.read(job.out) for name, job in jobs.items() if process_group.is_rank_zero()}


def _share_out(
    names: Sequence[str], settings: Mapping[str, object]
) -> dict[str, dict[str, object]]:
    if not names:
        raise InputError(f"choose models with --model: {', '.join(MODELS)}")
    if len({model_class(name).task for name in names}) > 1:
        raise InputError("rankers and retrieval models have no metric in common; train them apart")
    given = {setting_name(key): value for key, value in settings.items()}
    known = {name: {each.name for each in fields(model_class(name).Settings)} for name in names}
    if stray := given.keys() - set().union(*known.values()):
        raise InputError(f"None of the models has a setting {min(stray)!r}. See ctr-train --list.")
    return {name: {key: given[key] for key in keys & given.keys()} for name, keys in known.items()}


def _objection(job: Job, schema: Schema) -> InputError | None:
    """Why a model cannot work on the data. It is better heard before the others have trained."""
    try:
        MODELS[job.config.model](schema, job.settings)
    except InputError as error:
        return error
    return None
