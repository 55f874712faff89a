"""Runs with trained weights, made once for each state of the code, and their bundles."""

from functools import cache

from benchmarks.report import RESULTS
from ctr_infer import Bundle, Run, export_run, load_run, train
from ctr_infer.export.passes.precision import Precision

MODELS: dict[str, tuple[str, dict[str, object]]] = {
    "dien": ("dien", {}),
    "dien-wide": ("dien", {"embedding_dim": 54}),
    "dien-mlp": ("dien", {"attention": "mlp"}),
    "dien-search": ("dien", {"search": 16}),
    "din": ("din", {}),
}


def trained_run(name: str) -> Run:
    folder = RESULTS / "runs" / name
    model, settings = MODELS[name]
    return load_run(folder) if folder.exists() else train(model, folder, settings=settings)


@cache
def trained_bundle(name: str, precision: Precision = "fp32") -> Bundle:
    folder = RESULTS / "bundles" / f"{name}-{precision}"
    return export_run(trained_run(name), folder, precision=precision, overwrite=True)
