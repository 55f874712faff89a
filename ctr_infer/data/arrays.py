"""Arrays as long as the data: written a chunk at a time, and then mapped into memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np

CHUNK = 1 << 19
"""How many rows any step holds in memory at once."""

_ALIGNMENT = 64

Index = dict[str, tuple[str, tuple[int, ...], int]]
"""Each array's type, shape and first byte, by name."""


def chunk_rows(width: int) -> int:
    return max(1, CHUNK // width)


def chunks(count: int, width: int = 1) -> Iterator[slice]:
    """Slices that cover `count` rows, the shorter the wider a row is."""
    step = chunk_rows(width)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def span(chunk: slice) -> np.ndarray:
    return np.arange(chunk.start, chunk.stop)


def evenly(count: int, most: int) -> np.ndarray:
    """Up to `most` of `range(count)`, evenly spaced."""
    return np.arange(kept := min(count, most)) * count // max(1, kept)


def places(count: int, test: Callable[[slice], np.ndarray]) -> Iterator[np.ndarray]:
    """`flatnonzero`, in chunks."""
    return (chunk.start + np.flatnonzero(test(chunk)) for chunk in chunks(count))


def search(
    ordered: np.ndarray, values: np.ndarray, side: Literal["left", "right"] = "left"
) -> np.ndarray:
    """`searchsorted` for a chunk of values, at a cost that does not grow with `ordered`."""
    first, last = ordered.searchsorted([values.min(), values.max()], side)
    return first + ordered[first:last].searchsorted(values, side)


class ArrayFile:
    """Named arrays in one file, as a mapping holds a descriptor and a table has many columns.

    It is written with ordinary writes: a full disk is then an error, not a bus fault.
    """

    def __init__(self, path: Path, index: Index | None = None) -> None:
        """A new file, or with `index` one that was written before."""
        self.path, self.index = path, index or {}
        self._mapped = np.zeros(0, np.uint8)
        if index is None:
            path.unlink(missing_ok=True)  # an earlier reader may still have it mapped
            path.touch()

    def __getitem__(self, name: str) -> np.ndarray:
        dtype, shape, first = self.index[name]
        if not (size := prod(shape) * np.dtype(dtype).itemsize):
            return np.empty(shape, dtype)
        if first + size > len(self._mapped):
            self._mapped = np.asarray(np.memmap(self.path, np.uint8, "r"))
        return self._mapped[first : first + size].view(dtype).reshape(shape)

    def keep(self, name: str, parts: Iterable[np.ndarray], dtype: Any = np.int64) -> np.ndarray:
        """The array of this name. Only if the file lacks it are the lazy `parts` read for it."""
        if name not in self.index:
            with self.path.open("r+b") as file:
                first, count = _aligned(file.seek(0, 2)), 0
                file.seek(first)
                for part in parts:
                    file.write(np.ascontiguousarray(part, dtype).data)
                    count += len(part)
            self.index[name] = (np.dtype(dtype).str, (count,), first)
        return self[name]

    def add_columns(
        self, names: Sequence[str], count: int, batches: Iterable[Sequence[np.ndarray]]
    ) -> None:
        """Arrays of `count` rows, of which each batch has some rows."""
        with self.path.open("r+b") as file:
            end, done = file.seek(0, 2), 0
            for batch in batches:
                for name, part in zip(names, batch, strict=True):
                    row_bytes = part.itemsize * prod(part.shape[1:])
                    if name not in self.index:
                        self.index[name] = (
                            part.dtype.str,
                            (count, *part.shape[1:]),
                            _aligned(end),
                        )
                        end = _aligned(end) + count * row_bytes
                    file.seek(self.index[name][2] + done * row_bytes)
                    file.write(np.ascontiguousarray(part).data)
                done += len(batch[0])


def _aligned(place: int) -> int:
    return place + -place % _ALIGNMENT
