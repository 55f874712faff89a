"""What a server answers with. It is loaded, tried and replaced as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from ctr_infer.errors import InputError
from ctr_infer.runtime.ranker import Ranker
from ctr_infer.runtime.recommender import Recommender
from ctr_infer.runtime.retriever import Retriever
from ctr_infer.runtime.served import Served
from ctr_infer.schema import Task
from ctr_infer.serving.inference import Endpoint
from ctr_infer.storage.held import HeldFolder
from ctr_infer.storage.manifest import BUNDLE

MARGIN = 10  # times the tolerance of the export, since this machine may round differently


class Models:
    """The bundle, and with a `recommender` the ranker of `--rank-with` too."""

    def __init__(self, name: str, model: Served, recommender: Recommender | None = None) -> None:
        self.model, self.recommender = model, recommender
        self.endpoint = Endpoint(name, model)
        self.bundles = [model.bundle, *([recommender.ranker.bundle] if recommender else [])]


class InService(Protocol):
    @property
    def models(self) -> Models:
        """Those for a request that starts now."""

    @property
    def refusals(self) -> int:
        """How many reloads have failed."""


@dataclass(frozen=True)
class Loader:
    name: str
    task: Task  # which decides the routes, so no reload may change it
    candidates: int
    threads: int
    device: str

    def __call__(self, folders: Sequence[Path]) -> Models:
        """`folders` are the bundle's, and any ranker's."""
        if len(folders) == 1:
            kind: type[Served] = Ranker if self.task == Task.RANKING else Retriever
            return Models(self.name, self._tried(kind, folders[0]))
        retriever, ranker = self._tried(Retriever, folders[0]), self._tried(Ranker, folders[1])
        return Models(self.name, retriever, Recommender(retriever, ranker, self.candidates))

    def _tried[Model: Served](self, kind: type[Model], folder: Path) -> Model:
        def load(held: HeldFolder) -> Model:
            if (task := held.manifest["task"]) != kind.task:
                raise InputError(
                    f"{folder} holds a {task} model, where a {kind.task} one is needed"
                )
            model = kind(held, threads=self.threads, device=self.device)
            _check_test_vectors(model, held)
            return model

        return BUNDLE.load(folder, load)


def _check_test_vectors(model: Served, held: HeldFolder) -> None:
    bundle = model.bundle
    limit = MARGIN * bundle.manifest["tolerance"]
    for case, arrays in bundle.test_vectors(held).items():
        failure = f"{bundle.folder} fails its test vector {case!r}"
        expected = {name: arrays.pop(name) for name in bundle.outputs}
        try:
            outputs = model.graph.run(arrays)
        except Exception as error:  # onnxruntime's exceptions have no narrower common base
            raise InputError(f"{failure}: {error}") from error
        for name, wanted in expected.items():
            found = outputs[name]
            if found.shape != wanted.shape or not np.allclose(found, wanted, limit, limit):
                raise InputError(f"{failure}: {name} is not what PyTorch gave; export it again")
