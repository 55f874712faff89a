"""Writes item vectors. A large catalogue's are clustered, and what that loses is measured."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from ctr_infer.runtime.index import CLUSTERS, ITEM_ROWS, ITEM_VECTORS, RECALL_DEPTH, open_index

MOST_EXACT = 100_000  # items: a search through so many takes about a millisecond
WANTED_RECALL = 0.98
MOST_QUERIES = 1024  # validation users, on whom an approximate index is tuned and measured


def write_index(
    folder: Path, vectors: np.ndarray, rows: np.ndarray, users: np.ndarray, least_share: float = 0
) -> dict[str, Any]:
    """Returns the manifest's `index`. `rows` place the vectors in the catalogue.

    Half of the `users`' vectors choose how many clusters to search, which is `least_share` of them
    or more, and the other half measure the recall.
    """
    np.save(folder / ITEM_VECTORS, vectors)
    np.save(folder / ITEM_ROWS, rows)
    description = {"items": len(vectors), "width": vectors.shape[1]}
    if len(vectors) <= MOST_EXACT:
        return description | {"search": "exact", "recall": 1.0}

    centres, clusters = _cluster(vectors)
    np.savez(folder / CLUSTERS, centres=centres, clusters=clusters)
    users = np.resize(users, (min(max(len(users), 2), MOST_QUERIES), users.shape[1]))
    scores, best = faiss.knn(users, vectors, RECALL_DEPTH, faiss.METRIC_INNER_PRODUCT)
    turn_of_cluster = np.argsort(np.argsort(-(users[::2] @ centres.T)))
    turns = np.take_along_axis(turn_of_cluster, clusters[best[::2]], axis=1)
    probes = max(np.quantile(turns, WANTED_RECALL) + 1, least_share * len(centres))
    description |= {"search": "approximate", "clusters": len(centres), "probes": math.ceil(probes)}

    index = open_index(folder, description)
    found = np.array([index.search(each, RECALL_DEPTH)[1] for each in users[1::2]])
    # By score, because an item that ties with one of the best is as good as it.
    needed = scores[1::2, -1:] - 1e-6 * np.abs(scores[1::2]).max(1, keepdims=True)
    return description | {"recall": float((found >= needed).mean())}


def describe_index(index: Mapping[str, Any]) -> str:
    items = f"Indexed {index['items']:,} items"
    if index["search"] == "exact":
        return f"{items}, for exact search."
    return (
        f"{items}. Searching {index['probes']:,} of {index['clusters']:,} clusters has a "
        f"recall@{RECALL_DEPTH} of {index['recall']:.3f}, for {index['users']} users."
    )


def _cluster(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By distance and not by angle, since a long vector scores better than a short one like it."""
    count = int(2 * len(vectors) ** 0.5)
    means = faiss.Kmeans(vectors.shape[1], count, niter=10, max_points_per_centroid=64)
    means.train(vectors)
    return np.asarray(means.centroids), means.assign(vectors)[1].astype(np.int32)
