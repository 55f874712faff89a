"""Writes a bundle, which appears only once its graph has been verified."""

import shutil
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from itertools import count, permutations
from pathlib import Path
from typing import Any

import onnx_ir as ir

from ctr_infer.config import Config, TrainingOptions
from ctr_infer.data import DataOptions
from ctr_infer.errors import InputError
from ctr_infer.export.graph import fused_operators, to_onnx
from ctr_infer.export.options import ExportOptions
from ctr_infer.export.passes.portable import inline_operators, make_portable
from ctr_infer.export.passes.precision import (
    TOLERANCES,
    fixed_point_attempts,
    fixed_point_cases,
    use_fixed_point,
)
from ctr_infer.export.passes.raw_ids import with_raw_ids
from ctr_infer.export.passes.tables import Tables, round_tables, with_tables
from ctr_infer.export.retrieval.items import ItemTower, write_items
from ctr_infer.export.source import Source
from ctr_infer.export.triton import triton_writer
from ctr_infer.export.verify.cases import synthetic_cases
from ctr_infer.export.verify.compare import VerificationError, verify, with_scores
from ctr_infer.export.verify.effect import rounding_effect
from ctr_infer.export.verify.raw_cases import raw_cases
from ctr_infer.export.weights import save_graphs
from ctr_infer.models import Model, RetrievalModel
from ctr_infer.ops import lookup
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.runtime.bundle import (
    ENCODED_MODEL,
    ITEM_MODEL,
    MODEL,
    TEST_VECTORS,
    Bundle,
)
from ctr_infer.schema import Task, input_names
from ctr_infer.storage.arrays import save_arrays
from ctr_infer.storage.manifest import BUNDLE
from ctr_infer.storage.staging import Stage, staged
from ctr_infer.training.job import Job
from ctr_infer.training.run import REPORTS, Run, load_run


def export_run(
    run: Run,
    out: str | Path,
    *,
    overwrite: bool = False,
    reporter: Reporter = SILENT,
    **export: Any,
) -> Bundle:
    """Exports a run to the folder `out`. The other keywords are the fields of `ExportOptions`."""
    how = ExportOptions(**export)
    write = partial(write_bundle, Source.of(run), how=how, reporter=reporter)
    return publish(Path(out), write, how, overwrite=overwrite, synthetic=run.manifest["synthetic"])


def train_and_export(
    model: str | None = None,
    out: str | Path | None = None,
    data: DataOptions | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    options: TrainingOptions | None = None,
    config: str | Path | None = None,
    keep_run: str | Path | None = None,
    overwrite: bool = False,
    reporter: Reporter = SILENT,
    **export: Any,
) -> Bundle:
    """`train` and `export_run` in one step. By default `out` is the model's name.

    The run is kept in the folder `keep_run`, if one is given, or if the export is refused.
    """
    given = Config.of(model, data, settings, options, config)
    folder = Path(out or given.model)
    if keep_run:
        _check_apart(folder, Path(keep_run))
    how = ExportOptions(**export)

    def write(stage: Stage) -> None:
        job = Job(given, keep_run or stage.scratch / "run", overwrite, reporter)
        job.run(stage.checkpoints())
        run = load_run(job.out)
        try:
            write_bundle(Source.of(run), stage, how, reporter)
        except InputError as error:
            shutil.rmtree(stage.checkpoints(), ignore_errors=True)
            advice = f"The training is kept: use --checkpoint {keep_run or _keep(run, folder)}"
            raise InputError(f"{error}. {advice}") from error

    return publish(folder, write, how, overwrite=overwrite, synthetic=given.data.data is None)


def _check_apart(bundle: Path, run: Path) -> None:
    """Each is replaced whole, and so is its `.partial` folder."""
    for own, other in permutations([bundle.resolve(), run.resolve()]):
        if any(own.is_relative_to(each) for each in (other, f"{other}.partial")):
            raise InputError(f"--keep-run {run} and --out {bundle} overlap; name separate folders")


def publish(out: Path, write: Callable[[Stage], None], how: ExportOptions, **may: bool) -> Bundle:
    """`write` starts only once it is known that the bundle and any Triton model may be replaced."""
    with triton_writer(out, how, **may) as write_triton:
        with staged(out, BUNDLE, **may) as stage:
            write(stage)
        write_triton(bundle := Bundle(out))
    return bundle


def _keep(run: Run, out: str | Path) -> Path:
    """Moves a run that may have taken hours out of the scratch folder, to a name that is free."""
    names = (f"{Path(out).resolve()}-run{f'-{n}' if n else ''}" for n in count())
    return run.folder.rename(next(name for name in names if not Path(name).exists()))


def write_bundle(source: Source, stage: Stage, how: ExportOptions, reporter: Reporter) -> None:
    """int16 costs an MLP more accuracy than a recurrence, so it may end up in the latter alone."""
    *attempts, last = fixed_point_attempts(source.model) if how.precision == "int16" else [()]
    for in_int16 in attempts:
        with suppress(VerificationError):
            return _write(source, stage, how, reporter, in_int16)
    return _write(source, stage, how, reporter, last)


def _write(
    source: Source, stage: Stage, how: ExportOptions, reporter: Reporter, in_int16: Collection[str]
) -> None:
    reporter.begin("Exporting")
    model, graphs = _write_graphs(source, stage.folder, how, in_int16)
    description: dict[str, Any] = {
        "ctr_infer": version("ctr-infer"),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        **source.description,
        **graphs,
    }
    if model is not source.model:
        reporter.begin("Measuring what the rounding costs")
        description["embeddings"] |= rounding_effect(source, model)
        source = replace(source, model=model, proofs={})

    reporter.begin("Verifying")
    description["tolerance"] = TOLERANCES[how.precision]
    description["export_error"] = _verify(source, stage, description["operators"], how)
    source.encoding.for_inputs(model.inputs).save(stage.folder)
    for name, content in source.files.items():
        (stage.folder / name).write_bytes(content)
    if model.task == Task.RETRIEVAL:
        reporter.begin("Indexing the items")
        description |= write_items(source, stage)
    BUNDLE.seal(stage.folder, description, editable=REPORTS)


def _graph(model: Model, how: ExportOptions) -> tuple[ir.Model, Tables]:
    exported = to_onnx(model)
    if how.embedding_precision != "fp32":  # their kernels read float32 tables
        inline_operators(exported, [each.name for each in lookup.OPERATORS])
    tables = round_tables(exported.graph, model, how.embedding_precision)
    if how.portable:
        make_portable(exported)
    return exported, tables


def _write_graphs(
    source: Source, folder: Path, how: ExportOptions, in_int16: Collection[str]
) -> tuple[Model, dict[str, Any]]:
    """Returns the model that they must agree with, and what the manifest says of them."""
    model = source.model
    encoded, tables = _graph(model, how)
    fixed_point = use_fixed_point(encoded.graph, in_int16) if in_int16 else []
    graphs = {MODEL: encoded}
    if how.raw_ids:
        graphs = {
            MODEL: with_raw_ids(encoded, model.inputs, source.encoding),
            ENCODED_MODEL: encoded,
        }
    save_graphs({folder / name: graph for name, graph in graphs.items()})
    if isinstance(model, RetrievalModel) and model.has_item_tower:
        tower, tower_tables = _graph(ItemTower(model), how)
        save_graphs({folder / ITEM_MODEL: tower})
        tables |= tower_tables

    description: dict[str, Any] = {
        "inputs": [each.name for each in graphs[MODEL].graph.inputs],
        "output": model.outputs[0],
        "outputs": model.outputs,
        "operators": fused_operators(graphs[MODEL]),
        "precision": how.precision,
        "int16_operators": fixed_point,
        "embedding_precision": how.embedding_precision,
    }
    if how.raw_ids:
        description["encoded_inputs"] = input_names(model.inputs)
    if tables:
        description["embeddings"] = {
            "fp32_bytes": sum(each.nbytes for each in tables),
            "bytes": sum(each.nbytes for each in tables.values()),
        }
    return with_tables(model, tables), description


def _verify(
    source: Source, stage: Stage, operators: list[str], how: ExportOptions
) -> dict[str, float]:
    """Also writes the test vectors of model.onnx. Returns the largest errors."""
    model = source.model
    vectors = with_scores(model, synthetic_cases(model.inputs, model.schema.max_history))
    # Real rows take part in the check, but stay out of the bundle: it travels further than a run.
    real = {f"validation-{index}": rows for index, rows in enumerate(source.rows)}
    if how.precision == "int16":
        real |= fixed_point_cases(model.inputs, model.schema.max_history, real)
    encoded = {**vectors, **with_scores(model, real), **source.proofs}
    cases = {ENCODED_MODEL if how.raw_ids else MODEL: encoded}
    if how.raw_ids:
        cases[MODEL] = vectors = raw_cases(model, source.encoding)
    errors = [
        verify(stage.folder / name, operators, cases[name], stage.scratch, how.precision)
        for name in cases
    ]
    save_arrays(stage.folder / TEST_VECTORS, vectors)
    return {way: max(each[way] for each in errors) for way in errors[0]}
