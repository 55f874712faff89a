"""Approximate against exact search, and a whole recommendation against stock DIEN's ranking."""

from pathlib import Path
from tempfile import TemporaryDirectory

import faiss
import numpy as np

from benchmarks.report import print_markdown
from benchmarks.retrieval.quality import FOLDER, ours
from ctr_infer import Ranker, Recommender, Retriever
from ctr_infer.bench.latency import REQUESTS, graph_contenders, random_requests, serving
from ctr_infer.bench.requests import random_request
from ctr_infer.bench.timing import alternate
from ctr_infer.bench.workloads import Workload
from ctr_infer.export.retrieval.index import describe_index, write_index
from ctr_infer.runtime.index import RECALL_DEPTH, ExactIndex, open_index

ITEMS, WIDTH, TOPICS, SPREAD = 1_000_000, 64, 1000, 0.5
CANDIDATES, HISTORY = 200, 100


def search() -> None:
    """Items and users are Gaussian about one of many topics, which are Gaussian about zero."""
    rng = np.random.default_rng(0)
    topics = rng.standard_normal((TOPICS, WIDTH), np.float32)
    items, tuning, queries = (
        topics[rng.integers(TOPICS, size=n)] + SPREAD * rng.standard_normal((n, WIDTH), np.float32)
        for n in (ITEMS, 1024, 200)
    )
    with TemporaryDirectory() as folder:
        description = write_index(Path(folder), items, np.arange(ITEMS), tuning)
        approximate = open_index(Path(folder), description)
    print(describe_index(description | {"users": "synthetic"}))
    flat = faiss.IndexFlatIP(WIDTH)
    flat.add(items)
    searches = {
        "faiss, exact": lambda query: flat.search(query[None], RECALL_DEPTH)[1][0],
        "numpy, exact": lambda query: ExactIndex(items).search(query, RECALL_DEPTH)[0],
        "approximate": lambda query: approximate.search(query, RECALL_DEPTH)[0],
    }
    best = flat.search(queries, RECALL_DEPTH)[1]
    recall = np.mean(
        [np.isin(searches["approximate"](q), b) for q, b in zip(queries, best, strict=True)]
    )
    latency = alternate({name: serving(each, queries) for name, each in searches.items()}, 2)
    print(f"Recall@{RECALL_DEPTH} on {len(queries)} other users: {recall:.3f}")
    print_markdown(["Search", "ms"], ([n, f"{t.median_ms:.3f}"] for n, t in latency.items()))


def recommendation() -> None:
    for model in ("sdm", "dien"):
        ours(model)
    retriever, ranker = Retriever(FOLDER / "sdm"), Ranker(FOLDER / "dien")
    both, rng = Recommender(retriever, ranker, CANDIDATES), np.random.default_rng(0)
    users = [random_request(retriever.bundle, 0, HISTORY, rng)["history"] for _ in range(REQUESTS)]
    encoded = random_requests(ranker.bundle, Workload("request", 1, CANDIDATES, HISTORY))
    contenders = {
        "stock DIEN, ranking alone": graph_contenders(ranker.bundle, encoded, 1)["stock"],
        "retrieving": serving(lambda past: retriever.top(history=past, k=CANDIDATES), users),
        "retrieving and ranking": serving(lambda past: both.top(history=past), users),
    }
    latency = alternate(contenders, 2)
    print_markdown(["", "ms"], ([name, f"{t.median_ms:.2f}"] for name, t in latency.items()))


if __name__ == "__main__":
    faiss.omp_set_num_threads(1)
    search()
    recommendation()
