"""A bundle's graph, ready to answer requests."""

from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
from onnxruntime import InferenceSession

from ctr_infer.runtime.bundle import MODEL, Bundle
from ctr_infer.runtime.graph import Graph
from ctr_infer.runtime.replay import replay
from ctr_infer.runtime.request import RequestEncoder
from ctr_infer.schema import Task
from ctr_infer.storage.arrays import Arrays
from ctr_infer.storage.held import HeldFolder
from ctr_infer.storage.manifest import BUNDLE


class BundleRunner:
    """Any number of threads may share one, and so may the processes forked from theirs.

    `threads` is how many work on each call; `None` means every core. With `fused=False` the
    graph runs on standard operators, and the kernel library is not loaded. `device` is `cpu`,
    `cuda` or `cuda:N`; a GPU that cannot be used, or fails the test vectors, is an error.
    """

    task: ClassVar[Task]

    def __init__(
        self,
        bundle: str | Path | HeldFolder,
        *,
        threads: int | None = 1,
        fused: bool = True,
        device: str = "cpu",
    ) -> None:
        BUNDLE.load(bundle, partial(self._load, threads=threads, fused=fused, device=device))

    def _load(self, held: HeldFolder, *, threads: int | None, fused: bool, device: str) -> None:
        self.bundle = bundle = Bundle(held)
        bundle.require(self.task)
        graph = partial(Graph, held, threads=threads, fused=fused and bundle.fused, device=device)
        self._encoded = graph(bundle.encoded_path.name)
        if device != "cpu":  # the export was verified on a CPU only
            whole = graph(MODEL) if bundle.takes_raw_ids else self._encoded
            whole.session  # noqa: B018  a failure to open says why by itself
            cases, limit = bundle.test_vectors(held), bundle.manifest["tolerance"]
            failure = f"cannot run on {device}: the bundle fails there on its test vector"
            replay(whole.run, bundle.outputs, cases, limit, failure, "; use the CPU")
            del whole  # and any second copy of the tables
        self._encoded.session  # noqa: B018  so that what is wrong with it shows now
        # That of model.onnx. One that takes raw ids is opened only if it is used.
        self.graph = graph(MODEL) if bundle.takes_raw_ids else self._encoded
        self._requests = RequestEncoder(bundle.encoding, bundle.input_names, bundle.checksum)

    @property
    def session(self) -> InferenceSession:
        return self.graph.session

    def run_encoded(self, inputs: Arrays) -> Arrays:
        """Every output by its name, for inputs of any size that are already indices."""
        return self._encoded.run(inputs)

    def score_encoded(self, inputs: Arrays) -> np.ndarray:
        """The first of `run_encoded`'s outputs."""
        return self.run_encoded(inputs)[self.bundle.output]
