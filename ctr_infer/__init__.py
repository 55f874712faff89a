"""Train click-through-rate models in PyTorch and serve them from ONNX on fused kernels.

Public names load on first use, so that a server which only needs `Ranker` never imports torch.
"""

import os
from typing import TYPE_CHECKING

from ctr_infer.lazy import lazy_names

# onnxruntime reads this once, as it loads. Every module of ours loads after this line.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# Torch's idle threads would spin for milliseconds, on cores that a busy machine's others need.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")

if TYPE_CHECKING:
    from ctr_infer.config import TrainingOptions as TrainingOptions
    from ctr_infer.data import DataOptions as DataOptions
    from ctr_infer.errors import InputError as InputError
    from ctr_infer.estimator import CTRClassifier as CTRClassifier
    from ctr_infer.evaluation.evaluate import evaluate as evaluate
    from ctr_infer.export.bundle import export_run as export_run
    from ctr_infer.export.bundle import train_and_export as train_and_export
    from ctr_infer.export.retrieval.reindex import reindex as reindex
    from ctr_infer.importers.bundle import import_model as import_model
    from ctr_infer.models import register_model as register_model
    from ctr_infer.reporter import Reporter as Reporter
    from ctr_infer.retrieving import retrieve_file as retrieve_file
    from ctr_infer.runtime.bundle import Bundle as Bundle
    from ctr_infer.runtime.library import ort_library as ort_library
    from ctr_infer.runtime.ranker import Ranker as Ranker
    from ctr_infer.runtime.recommender import Recommender as Recommender
    from ctr_infer.runtime.retriever import Retriever as Retriever
    from ctr_infer.scoring import score_file as score_file
    from ctr_infer.training.comparison import compare as compare
    from ctr_infer.training.job import train as train
    from ctr_infer.training.run import Run as Run
    from ctr_infer.training.run import load_run as load_run

# No name here may also be a submodule's: importing that submodule would replace it.
_HOMES = {
    "Bundle": "runtime.bundle",
    "CTRClassifier": "estimator",
    "DataOptions": "data",
    "InputError": "errors",
    "Ranker": "runtime.ranker",
    "Recommender": "runtime.recommender",
    "Reporter": "reporter",
    "Retriever": "runtime.retriever",
    "Run": "training.run",
    "TrainingOptions": "config",
    "compare": "training.comparison",
    "evaluate": "evaluation.evaluate",
    "export_run": "export.bundle",
    "import_model": "importers.bundle",
    "load_run": "training.run",
    "ort_library": "runtime.library",
    "register_model": "models",
    "reindex": "export.retrieval.reindex",
    "retrieve_file": "retrieving",
    "score_file": "scoring",
    "train": "training.job",
    "train_and_export": "export.bundle",
}

__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
