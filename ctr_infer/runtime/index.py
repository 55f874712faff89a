"""A bundle's item vectors, searched by inner product."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ctr_infer.storage.held import HeldFolder

ITEM_VECTORS = "item_vectors.npy"  # float32 [items, D]
ITEM_ROWS = "item_rows.npy"  # [items]: each vector's row in the catalogue
CLUSTERS = "item_clusters.npz"  # centres [C, D], and each vector's cluster
RECALL_DEPTH = 100  # the number of results for which an approximate index is tuned
SCORES_AT_ONCE = 1 << 20  # few enough to stay in the cache

Found = tuple[np.ndarray, np.ndarray]  # the positions and scores of vectors, best first


class Index(ABC):
    @abstractmethod
    def search_many(
        self,
        queries: np.ndarray,
        count: int,
        banned: Iterable[np.ndarray],
        among: np.ndarray | None = None,
    ) -> Iterator[Found]:
        """For each query, the best `count` vectors that it has not `banned`, or all that remain.

        `among` has the only positions to consider, sorted and distinct.
        """

    def search(self, query: np.ndarray, count: int) -> Found:
        return next(self.search_many(query[None], count, [np.zeros(0, np.int64)]))


class ExactIndex(Index):
    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = vectors

    def search_many(
        self,
        queries: np.ndarray,
        count: int,
        banned: Iterable[np.ndarray],
        among: np.ndarray | None = None,
    ) -> Iterator[Found]:
        vectors = self._vectors
        if among is not None:
            vectors = vectors[among]
            banned = (among.searchsorted(each[np.isin(each, among)]) for each in banned)
        banned, step = iter(banned), max(SCORES_AT_ONCE // max(len(vectors), 1), 16)
        for start in range(0, len(queries), step):
            if len(queries) == 1:  # unlike `@`, this stays on the caller's thread
                scores = np.vecdot(vectors, queries[0])[None]
            else:
                scores = queries[start : start + step] @ vectors.T
            for row, positions in zip(scores, banned, strict=False):
                row[positions] = -np.inf
            for best, values in _largest(scores, min(count, len(vectors))):
                yield (best if among is None else among[best]), values


def _largest(scores: np.ndarray, count: int) -> Iterator[Found]:
    """The `count` largest of each row, but for -inf. Of equals, the first wins.

    The peaks of some groups give a floor that few scores pass, sooner than a partition would.
    """
    users, items = scores.shape
    if items == 0:
        yield from ((np.zeros(0, np.int64), row) for row in scores)
        return
    groups = min(items, max(256, 4 * count))
    peaks = scores[:, : items - items % groups].reshape(users, -1, groups).max(axis=1)
    peaks.partition(groups - count, axis=1)
    floor = np.maximum(peaks[:, groups - count, None], np.finfo(scores.dtype).min)
    passed = np.flatnonzero(scores >= floor)
    owners, positions = np.divmod(passed, items)
    values = scores.ravel()[passed]
    order = np.lexsort((-values, owners))
    positions, values = positions[order], values[order]
    for start, end in pairwise(owners.searchsorted(np.arange(users + 1)).tolist()):
        best = slice(start, min(start + count, end))
        yield positions[best], values[best]


class ClusteredIndex(Index):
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
        self._probes = probes
        self._faiss: Any = faiss

    def search_many(
        self,
        queries: np.ndarray,
        count: int,
        banned: Iterable[np.ndarray],
        among: np.ndarray | None = None,
    ) -> Iterator[Found]:
        selector = None if among is None else self._faiss.IDSelectorBatch(among)
        most = self._lists.ntotal if among is None else len(among)
        for query, unwanted in zip(queries, banned, strict=True):
            best, scores = self._search(query, max(min(count + len(unwanted), most), 1), selector)
            kept = np.flatnonzero((best >= 0) & ~np.isin(best, unwanted, kind="sort"))[:count]
            yield best[kept], scores[kept]

    def _search(self, query: np.ndarray, count: int, selector: Any) -> Found:
        """One query at a time, which faiss answers on the caller's thread."""
        clusters = self._lists.nlist
        # Chosen items may lie anywhere, and passing over the others costs little.
        probes = clusters if selector else max(self._probes, self._probes * count // RECALL_DEPTH)
        while True:
            parameters = self._faiss.SearchParametersIVF(nprobe=min(probes, clusters), sel=selector)
            (scores,), (best,) = self._lists.search(query[None], count, params=parameters)
            if best[-1] >= 0 or probes >= clusters:
                return best, scores
            probes *= 2  # those clusters held too few


def open_index(folder: Path | HeldFolder, description: Mapping[str, Any]) -> Index:
    """`description` is the manifest's `index`."""
    if description["search"] == "exact":
        return ExactIndex(np.load(folder / ITEM_VECTORS))
    with np.load(folder / CLUSTERS) as saved:
        vectors = np.load(folder / ITEM_VECTORS, mmap_mode="r")  # faiss keeps its own copy
        return ClusteredIndex(vectors, saved["centres"], saved["clusters"], description["probes"])
