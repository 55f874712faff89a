"""What a server answers with. It is loaded, tried and replaced as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ctr_infer.errors import InputError
from ctr_infer.runtime.bundle_runner import BundleRunner
from ctr_infer.runtime.ranker import Ranker
from ctr_infer.runtime.recommender import Recommender
from ctr_infer.runtime.replay import replay
from ctr_infer.runtime.retriever import Retriever
from ctr_infer.schema import Task
from ctr_infer.serving.inference import Endpoint
from ctr_infer.storage.held import HeldFolder
from ctr_infer.storage.manifest import BUNDLE

MARGIN = 10  # times the tolerance of the export, since this machine may round differently


class Models:
    """The bundle, and with a `recommender` the ranker of `--rank-with` too."""

    def __init__(
        self, name: str, model: BundleRunner, recommender: Recommender | None = None
    ) -> None:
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
            kind: type[BundleRunner] = Ranker if self.task == Task.RANKING else Retriever
            return Models(self.name, self._tried(kind, folders[0]))
        retriever, ranker = self._tried(Retriever, folders[0]), self._tried(Ranker, folders[1])
        return Models(self.name, retriever, Recommender(retriever, ranker, self.candidates))

    def _tried[Model: BundleRunner](self, kind: type[Model], folder: Path) -> Model:
        def load(held: HeldFolder) -> Model:
            if (task := held.manifest["task"]) != kind.task:
                raise InputError(
                    f"{folder} holds a {task} model, where a {kind.task} one is needed"
                )
            model = kind(held, threads=self.threads, device=self.device)
            cases, limit = model.bundle.test_vectors(held), MARGIN * held.manifest["tolerance"]
            failure = f"{folder} fails its test vector"
            replay(
                model.graph.run, model.bundle.outputs, cases, limit, failure, "; export it again"
            )
            return model

        return BUNDLE.load(folder, load)
