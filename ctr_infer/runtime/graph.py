"""One graph of a bundle, run in slices of bounded memory, in this process or a fork of it."""

import ctypes
import os
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from onnxruntime import InferenceSession

from ctr_infer.runtime.bundle import EXTERNAL_DATA
from ctr_infer.runtime.call import CALL
from ctr_infer.runtime.session import open_session, runner
from ctr_infer.schema import HISTORY_LENGTH, PADDING, Group
from ctr_infer.storage.arrays import Arrays
from ctr_infer.storage.held import HeldFolder

# The size of a slice. A candidate takes up to 0.4 MB (`xdeepfm` on 39 columns). A pair of a
# candidate and a step of history takes 2 kB on standard operators, and far less in our kernels.
MOST_CANDIDATES = 1024
MOST_PAIRS = 1 << 18
MOST_FUSED_PAIRS = 1 << 21
GPU_FACTOR = 16  # a GPU needs more at once to be kept busy

# How the names of a group's inputs start. With raw ids, a weighted list's weights are one too.
Prefixes = tuple[str, ...]
_CANDIDATE: Prefixes = f"{Group.CANDIDATE}.", f"weights.{Group.CANDIDATE}."
_HISTORY: Prefixes = f"{Group.HISTORY}.", f"weights.{Group.HISTORY}."


class Graph:
    """Its session opens on first use, from the file that was checked, wherever that is by then."""

    def __init__(
        self, held: HeldFolder, name: str, *, threads: int | None, fused: bool, device: str
    ) -> None:
        self._file = held.files[name]
        self._data = [file for each, file in held.files.items() if each.endswith(EXTERNAL_DATA)]
        self._threads, self._fused, self._device = threads, fused, device
        self.outputs: Sequence[str] = held.manifest["outputs"]
        factor = 1 if device == "cpu" else GPU_FACTOR
        self._most_candidates = factor * MOST_CANDIDATES
        self._most_pairs = factor * (MOST_FUSED_PAIRS if fused else MOST_PAIRS)
        self._most_events = factor * MOST_PAIRS  # which are embedded, kernels or not
        if threads != 1:
            _THREADED.add(self)

    @cached_property
    def session(self) -> InferenceSession:
        # onnxruntime looks for external data beside the graph, so then it needs the real path.
        path = self._file.origin if self._data else self._file.path
        try:
            return open_session(path, threads=self._threads, fused=self._fused, device=self._device)
        finally:
            for file in self._file, *self._data:
                file.check_unchanged(at_origin=bool(self._data))

    @cached_property
    def _run(self) -> Callable[[Arrays], list[np.ndarray]]:
        return runner(self.session)

    def run(self, inputs: Arrays) -> Arrays:
        """Every output, by name."""
        users = len(next(iter(inputs.values())))
        candidates, steps = _length(inputs, _CANDIDATE), _length(inputs, _HISTORY)
        most = max(min(self._most_candidates, self._most_pairs // steps), 1)
        most_users = max(min(most // candidates, self._most_events // steps), 1)
        if users > most_users:
            return joined(
                [self.run(each) for each in _sliced(inputs, ("",), 0, most_users)], axis=0
            )
        if candidates > most:
            slices = _sliced(inputs, _CANDIDATE, 1, most)
            return joined([self.run(each) for each in slices], axis=1)
        if call := CALL.get():
            call.before_run()
        fed = inputs if self._device == "cpu" else without_empty_lists(inputs)
        return dict(zip(self.outputs, self._run(fed), strict=True))

    def _abandon_session(self) -> None:
        """A fork has none of the session's threads. Using or freeing it would wait for them."""
        vars(self).pop("_run", None)
        if session := vars(self).pop("session", None):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))  # not even at exit


def joined(parts: Sequence[Arrays], axis: int) -> Arrays:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts], axis) for name in parts[0]}


def without_empty_lists(inputs: Arrays) -> Arrays:
    """An empty history or list gains one entry of padding, which leaves the outputs as they are.

    onnxruntime's CUDA provider fails on many a sum over an empty axis.
    """
    padded = dict(inputs)
    for name, array in inputs.items():
        kept = 2 if name.startswith(_CANDIDATE) else 1  # `U` and `N` are the outputs' axes
        if 0 in array.shape[kept:]:
            shape = *array.shape[:kept], *(size or 1 for size in array.shape[kept:])
            padded[name] = np.full(shape, "" if array.dtype == object else PADDING, array.dtype)
            if name.startswith(_HISTORY) and not array.shape[1]:
                padded[HISTORY_LENGTH] = np.zeros(len(array), np.int64)
    return padded


def _length(inputs: Arrays, prefix: Prefixes) -> int:
    """`N` or `T`. An axis that is empty or absent counts as 1."""
    for name, array in inputs.items():
        if name.startswith(prefix):
            return max(array.shape[1], 1)
    return 1


def _sliced(inputs: Arrays, prefix: Prefixes, axis: int, size: int) -> list[Arrays]:
    """Cuts the inputs whose names start with `prefix`, and repeats the others."""
    cut = {
        name: np.split(array, range(size, array.shape[axis], size), axis)
        for name, array in inputs.items()
        if name.startswith(prefix)
    }
    return [inputs | dict(zip(cut, each, strict=True)) for each in zip(*cut.values(), strict=True)]


def _after_fork() -> None:
    for graph in _THREADED:
        graph._abandon_session()


_THREADED: weakref.WeakSet[Graph] = weakref.WeakSet()
os.register_at_fork(after_in_child=_after_fork)
