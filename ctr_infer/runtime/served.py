"""A bundle's graph, ready to answer requests."""

from pathlib import Path
from typing import ClassVar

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
        self.session = open_session(
            self.bundle.model_path, threads=threads, fused=fused, device=device
        )
        self.score_encoded = scorer(self.session)
        self._requests = RequestEncoder(self.bundle.encoding, self.bundle.input_names)
