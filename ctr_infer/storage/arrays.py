"""Named sets of arrays, one `.npz` file to a set."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

Arrays = dict[str, np.ndarray]


def save_arrays(folder: Path, sets: Mapping[str, Arrays]) -> None:
    folder.mkdir()
    for name, arrays in sets.items():
        np.savez_compressed(folder / f"{name}.npz", allow_pickle=False, **arrays)


def load_arrays(folder: Path) -> dict[str, Arrays]:
    sets = {}
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as archive:
            sets[path.stem] = dict(archive)
    return sets
