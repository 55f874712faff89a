"""A bundle's item vectors, searched by inner product."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

ITEM_VECTORS = "item_vectors.npy"  # float32 [items, D]
ITEM_ROWS = "item_rows.npy"  # [items]: each vector's row in the catalogue
CLUSTERS = "item_clusters.npz"  # centres [C, D], and each vector's cluster
RECALL_DEPTH = 100  # the number of results for which an approximate index is tuned


class ExactIndex:
    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = vectors

    def search(self, query: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions and scores of the best vectors, best first. There must be that many."""
        scores = np.vecdot(self._vectors, query)  # unlike `@`, this stays on the caller's thread
        best = np.argpartition(-scores, count - 1)[:count]
        best = best[np.lexsort((best, -scores[best]))]
        return best, scores[best]


class ClusteredIndex:
    """Searches only the `probes` clusters whose centres score best."""

    def __init__(
        self, vectors: np.ndarray, centres: np.ndarray, clusters: np.ndarray, probes: int
    ) -> None:
        import faiss  # a small catalogue is served without it
        from faiss.contrib.ivf_tools import add_preassigned

        by_centre = faiss.IndexFlatIP(centres.shape[1])
        by_centre.add(centres)
        self._lists = faiss.IndexIVFFlat(
            by_centre, by_centre.d, len(centres), by_centre.metric_type
        )
        add_preassigned(self._lists, np.ascontiguousarray(vectors), clusters.astype(np.int64))
        self._probes, self._parameters = probes, faiss.SearchParametersIVF

    def search(self, query: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        probes = max(self._probes, self._probes * count // RECALL_DEPTH)
        parameters = self._parameters()
        while True:
            parameters.nprobe = min(probes, self._lists.nlist)
            scores, best = (
                each[0] for each in self._lists.search(query[None], count, params=parameters)
            )
            if best[-1] >= 0 or probes >= self._lists.nlist:
                return best, scores
            probes *= 2  # those clusters held too few


def open_index(folder: Path, description: Mapping[str, Any]) -> ExactIndex | ClusteredIndex:
    """`description` is the manifest's `index`."""
    if description["search"] == "exact":
        return ExactIndex(np.load(folder / ITEM_VECTORS))
    with np.load(folder / CLUSTERS) as saved:
        vectors = np.load(folder / ITEM_VECTORS, mmap_mode="r")  # faiss keeps its own copy
        return ClusteredIndex(vectors, saved["centres"], saved["clusters"], description["probes"])
