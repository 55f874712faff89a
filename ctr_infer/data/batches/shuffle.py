"""A random order for more samples than memory holds.

    samples   |..|..|..|..|..|..|..|..|     strips: neighbours on disk, read together
    blocks     b  a  c  a  b  c  c  a       each takes strips from everywhere, and is shuffled fully

Up to one block, that is a plain permutation.
"""

import numpy as np

STRIP = 1 << 10
BLOCK = 1 << 22


class Shuffle:
    """A permutation of `range(count)`, any part of which can be read. In order is cheapest."""

    def __init__(self, count: int, seed: int) -> None:
        self._seed = seed
        strips = STRIP * np.random.default_rng([seed, 2]).permutation(-(-count // STRIP))
        self._blocks = np.array_split(strips, max(1, -(-count // BLOCK)))
        self._starts = np.cumsum([0, *(np.minimum(count - x, STRIP).sum() for x in self._blocks)])
        self._latest = (-1, strips[:0])

    def between(self, start: int, stop: int) -> np.ndarray:
        first, last = self._starts.searchsorted([start, stop - 1], "right") - 1
        return np.concatenate(
            [
                self._block(i)[max(0, start - self._starts[i]) : stop - self._starts[i]]
                for i in range(first, last + 1)
            ]
        )

    def _block(self, number: int) -> np.ndarray:
        latest, samples = self._latest
        if latest != number:
            samples = (np.sort(self._blocks[number])[:, None] + np.arange(STRIP)).ravel()
            samples = samples[: self._starts[number + 1] - self._starts[number]]
            np.random.default_rng([self._seed, 0, number]).shuffle(samples)
            self._latest = number, samples
        return samples
