"""Runs that need no training, on schemas with every role and kind of column."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import onnx_ir as ir
import pytest
from variety import SCHEMA, make

from ctr_infer import Run, export_run, load_run
from ctr_infer.data.prepare.trained_rows import TrainedRows
from ctr_infer.encoding import Encoding, Vocabulary
from ctr_infer.export import bundle as writer
from ctr_infer.export import weights
from ctr_infer.export.source import FROM_RUN
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.schema import FIRST_ID, Column, Kind, Layout, Role, Schema
from ctr_infer.storage.arrays import save_arrays
from ctr_infer.training.run import TRAINED_ROWS, VALIDATION_SAMPLE

MARKERS = {"item": ("0",), "bought": ("0",), "age": ("-1", "unsaid")}
LOG = replace(
    SCHEMA,
    columns=(
        *(replace(each, missing=MARKERS.get(each.name, ())) for each in SCHEMA.columns),
        Column("brand", Role.ITEM, Kind.CATEGORY, 7),
        Column('say "ça\\" }\n', Role.CANDIDATE, Kind.LIST, 5),
        Column("topics", Role.ITEM, Kind.WEIGHTED, 6),
        Column("moods", Role.HISTORY, Kind.WEIGHTED, 6),
        Column("query", Role.CONTEXT, Kind.VECTOR, length=2),
        Column("action", Role.HISTORY, Kind.CATEGORY, 5),
    ),
    max_history=6,
)
TABLE = Schema(
    Layout.TABLE,
    (
        Column("site", Role.CANDIDATE, Kind.CATEGORY, 3000),
        Column("tags", Role.CANDIDATE, Kind.LIST, 80),
        Column("bid", Role.CANDIDATE, Kind.NUMBER),
        Column("when", Role.CANDIDATE, Kind.TIME),
    ),
)


def untrained_run(model, folder):
    """A column's ids are "True", "1.0", "é2" and so on. Its last ten items are not trained."""
    schema, rng = model.schema, np.random.default_rng(0)
    ids = ["True", "1.0", *(f"é{n}" for n in range(2, 3000))]
    named = [each for each in schema.columns if each.kind.has_vocabulary and not each.ids_of]
    encoding = Encoding(schema, {c.name: Vocabulary(ids[: c.size - FIRST_ID]) for c in named})
    if schema.item:
        genres = [ids[n % 5 : n % 7] for n in range(58)]
        attributes = {"genres": genres, "brand": ids[:4] * 14 + [None] * 2}
        attributes["topics"] = [dict(zip(each, range(1, 9), strict=False)) for each in genres]
        attributes["picture"] = [None, *rng.normal(size=(57, 3))]
        encoding = encoding.with_items({"item": ids[:58], "price.eur": range(58), **attributes})
    rows = random_inputs(model.inputs, 40, 2, 5, rng, ragged=True)
    rows |= {"labels": rng.integers(2, size=(40, 2)), "weights": rng.random((40, 2))}
    save_arrays(folder / VALIDATION_SAMPLE, {"0": rows})
    (folder / TRAINED_ROWS).write_text(TrainedRows(None, ()).to_json())
    manifest = dict.fromkeys(FROM_RUN) | {"task": model.task, "schema": schema.to_dict()}
    return Run(folder, manifest | {"files": {}, "sources": {}}, model.eval(), encoding)


@pytest.fixture(scope="session")
def as_if_large():
    """Within `as_if_large()`, every graph is too large to hold its weights."""

    @contextmanager
    def as_if_large():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(weights, "LARGE_BYTES", 256)
            patch.setattr(weights, "MOST_BYTES_INSIDE", 1000)
            yield

    return as_if_large


@pytest.fixture(scope="session")
def log_run(tmp_path_factory):
    model = make("dien", LOG, clock=True, user_id=True)
    return untrained_run(model, tmp_path_factory.mktemp("log"))


@pytest.fixture(scope="session")
def table_run(tmp_path_factory):
    model = make("fm", TABLE, embedding_dim=8)
    return untrained_run(model, tmp_path_factory.mktemp("table"))


@pytest.fixture(scope="session")
def raw_log(log_run, as_if_large):
    """With raw ids, external data and a Triton model."""
    triton = {"triton": log_run.folder / "repository", "triton_root": '/srv/my "models"'}
    with as_if_large():
        return export_run(log_run, log_run.folder / "bündle", raw_ids=True, **triton)


@pytest.fixture(scope="session")
def raw_table(table_run):
    """With raw ids and fp16 tables, which are set apart and then put back inside."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(weights, "LARGE_BYTES", 256)
        out = table_run.folder / "raw"
        return export_run(table_run, out, raw_ids=True, embedding_precision="fp16")


@pytest.fixture(scope="session")
def portable_table(table_run, as_if_large):
    """With int8 tables and external data."""
    with as_if_large():
        out = table_run.folder / "portable"
        return export_run(table_run, out, portable=True, embedding_precision="int8")


@pytest.fixture(scope="session")
def raw_towers(run_of, bundle_of, export_again, as_if_large, tmp_path_factory):
    """A retrieval bundle with raw ids, int8 tables and external data."""
    plain, out = bundle_of("two-tower"), tmp_path_factory.mktemp("towers")
    with as_if_large():
        return export_again(
            run_of("two-tower"), plain, out, raw_ids=True, embedding_precision="int8"
        )


@pytest.fixture
def dien(bundle_of):
    return bundle_of("dien")


@pytest.fixture
def run(run_of, dien, monkeypatch):
    """A private DIEN run whose tracing, the slow part of an export, is already done."""
    monkeypatch.setattr(writer, "to_onnx", lambda *_: ir.load(dien.model_path))
    return load_run(run_of("dien").folder)
