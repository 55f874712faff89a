"""Writes a bundle, which appears only once its graph has been verified."""

import shutil
from collections.abc import Mapping
from importlib.metadata import version
from itertools import count
from pathlib import Path

import onnx

from ctr_infer.data import DataOptions
from ctr_infer.errors import InputError
from ctr_infer.export.cases import synthetic_cases
from ctr_infer.export.graph import fused_operators, to_onnx
from ctr_infer.export.portable import inlined
from ctr_infer.export.precision import (
    TOLERANCES,
    Precision,
    check_precision,
    fixed_point_cases,
    use_fixed_point,
)
from ctr_infer.export.retrieval import write_items
from ctr_infer.export.verify import verify, with_scores
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.runtime.bundle import MODEL, TEST_VECTORS, Bundle
from ctr_infer.schema import Task
from ctr_infer.storage.arrays import save_arrays
from ctr_infer.storage.manifest import BUNDLE
from ctr_infer.storage.staging import Stage, staged
from ctr_infer.training.job import train
from ctr_infer.training.options import TrainingOptions
from ctr_infer.training.run import REPORTS, Run

FROM_RUN = ("model", "task", "settings", "training", "synthetic", "scores", "schema", "metrics")


def export_run(
    run: Run,
    out: str | Path,
    *,
    portable: bool = False,
    precision: Precision = "fp32",
    overwrite: bool = False,
    reporter: Reporter = SILENT,
) -> Bundle:
    """Exports a run to the folder `out`. A `portable` graph has standard operators only.

    `precision` is that of the kernels: `int16` is refused if it moves a score by more than 1e-4.
    """
    check_precision(precision, portable=portable)
    synthetic = run.manifest["synthetic"]
    with staged(Path(out), BUNDLE, overwrite=overwrite, synthetic=synthetic) as stage:
        _write(run, stage, portable, precision, reporter)
    return Bundle(out)


def train_and_export(
    model: str,
    out: str | Path,
    data: DataOptions | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    options: TrainingOptions | None = None,
    portable: bool = False,
    precision: Precision = "fp32",
    overwrite: bool = False,
    reporter: Reporter = SILENT,
) -> Bundle:
    """`train` and `export_run` in one step, keeping only the bundle, unless that is refused."""
    check_precision(precision, portable=portable)
    synthetic = data is None or data.data is None
    with staged(Path(out), BUNDLE, overwrite=overwrite, synthetic=synthetic) as stage:
        folder = stage.scratch / "run"
        run = train(model, folder, data, settings=settings, options=options, reporter=reporter)
        try:
            _write(run, stage, portable, precision, reporter)
        except InputError as error:
            raise InputError(
                f"{error}. The training is kept: use --checkpoint {_keep(run, out)}"
            ) from error
    return Bundle(out)


def _keep(run: Run, out: str | Path) -> Path:
    """Moves a run that may have taken hours out of the scratch folder, to a name that is free."""
    names = (f"{Path(out).resolve()}-run{f'-{n}' if n else ''}" for n in count())
    return run.folder.rename(next(name for name in names if not Path(name).exists()))


def _write(
    run: Run, stage: Stage, portable: bool, precision: Precision, reporter: Reporter
) -> None:
    reporter.begin("Exporting")
    proto = inlined(to_onnx(run.model)) if portable else to_onnx(run.model)
    if precision == "int16":
        use_fixed_point(proto)
    onnx.checker.check_model(proto, full_check=True)
    onnx.save_model(proto, stage.folder / MODEL)
    operators = fused_operators(proto)

    reporter.begin("Verifying")
    model = run.model
    vectors = with_scores(model, synthetic_cases(model.inputs, model.schema.max_history))
    # Real rows take part in the check, but stay out of the bundle: it travels further than a run.
    real = {f"validation-{index}": rows for index, rows in enumerate(run.validation_sample())}
    if precision == "int16":
        real |= fixed_point_cases(model.inputs, model.schema.max_history, real)
    cases = vectors | with_scores(model, real)
    errors = verify(stage.folder / MODEL, operators, cases, stage.scratch, precision)

    save_arrays(stage.folder / TEST_VECTORS, vectors)
    run.encoding.for_inputs(model.inputs).save(stage.folder)
    for report in filter(Path.exists, (run.folder / name for name in REPORTS)):
        shutil.copyfile(report, stage.folder / report.name)
    description = {
        "ctr_infer": version("ctr-infer"),
        **{key: run.manifest[key] for key in FROM_RUN},
        "inputs": [each.name for each in proto.graph.input],
        "output": model.output,
        "operators": operators,
        "precision": precision,
        "tolerance": TOLERANCES[precision],
        "export_error": errors,
    }
    if model.task == Task.RETRIEVAL:
        reporter.begin("Indexing the items")
        description |= write_items(run, stage)
    BUNDLE.seal(stage.folder, description, editable=REPORTS)
