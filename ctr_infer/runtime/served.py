"""A bundle's graph, ready to answer requests."""

from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

from onnxruntime import InferenceSession

from ctr_infer.runtime.bundle import Bundle
from ctr_infer.runtime.request import RequestEncoder
from ctr_infer.runtime.session import open_session, scorer
from ctr_infer.schema import Task


class Served:
    """Any number of threads may share one.

    `threads` is how many work on each call; `None` means every core. With `fused=False` the
    graph runs on standard operators, and the kernel library is not loaded. `device` is `cpu`,
    `cuda` or `cuda:N`; a GPU that cannot be used is an error.
    """

    task: ClassVar[Task]

    def __init__(
        self,
        bundle: str | Path,
        *,
        threads: int | None = 1,
        fused: bool = True,
        device: str = "cpu",
    ) -> None:
        self.bundle = Bundle(bundle)
        self.bundle.require(self.task)
        fused = fused and self.bundle.fused
        self._open = partial(open_session, threads=threads, fused=fused, device=device)
        self._encoded_session = self._open(self.bundle.encoded_path)
        self.score_encoded = scorer(self._encoded_session)
        self._requests = RequestEncoder(self.bundle.encoding, self.bundle.input_names)

    @cached_property
    def session(self) -> InferenceSession:
        """That of model.onnx. One that takes raw ids is opened only if it is asked for."""
        if self.bundle.takes_raw_ids:
            return self._open(self.bundle.model_path)
        return self._encoded_session
