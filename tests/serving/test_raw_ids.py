"""The JSON routes."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ctr_infer import Ranker, Recommender, Retriever
from ctr_infer.bench.requests import random_request


def test_scores_are_rankers(server, ranker, good):
    assert server.ask("/score", good).json == {
        "scores": ranker.score(**good).tolist(),
        "checksum": json.loads((ranker.bundle.folder / "manifest.json").read_text())["checksum"],
        "unknown_ids": {"candidate.item_id": 2},
    }


def test_metrics_count_the_ids_and_the_unknown_among_them(server, ranker, good):
    def counts():
        assert server.ask("/score", good).status == 200
        metrics, key = (
            server.metrics("checksum", "input"),
            (ranker.bundle.checksum, "candidate.item_id"),
        )
        return np.array(
            [metrics[name, *key] for name in ("ctr_ids_total", "ctr_unknown_ids_total")]
        )

    assert (-counts() + counts()).tolist() == [4, 2]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 3},
        {"k": 100_000, "keep_seen": True},
        {"only": [*range(40)], "exclude": ["3", "?"]},
    ],
)
def test_items_are_retrievers(retrieval_server, bundle_of, options):
    retriever = Retriever(bundle_of("sdm").folder)
    request = {"history": {"item_id": retriever.top(history={})[0]}} | options
    items, scores = retriever.top(**request)
    answer = retrieval_server.ask("/retrieve", request)
    about = {"checksum": retriever.bundle.checksum, "unknown_ids": {}}
    assert answer.json == {"items": items, "scores": scores.tolist()} | about


def test_a_ranker_adds_the_route_of_the_whole_recommender(serving, stored_bundle):
    retriever, ranker = Retriever(stored_bundle("sdm")), Ranker(stored_bundle("dien"))
    request = json.loads(stored_bundle("sdm").with_suffix(".json").read_text())["request"]
    flags = "--rank-with", ranker.bundle.folder, "--candidates", "12"
    request["history"]["item_id"] = ["7", "5", "new"]
    unknown = {"unknown_ids": {"history.item_id": 1}}
    with serving(retriever.bundle.folder, *flags) as server:
        for options in {}, {"k": 3, "keep_seen": True, "only": [*range(12)], "exclude": ["9"]}:
            items, scores = Recommender(retriever, ranker, 12).top(**request, **options)
            assert server.ask("/recommend", request | options).json == unknown | {
                "items": items,
                "scores": scores.tolist(),
                "checksum": retriever.bundle.checksum,
                "ranker": {"checksum": ranker.bundle.checksum} | unknown,
            }
        assert server.ask("/retrieve", request).json["items"] == retriever.top(**request)[0]
        assert server.ask("/recommend", request | {"only": []}).json["items"] == []
        for cause, change in {
            "no label 'y'": {"weights": {"y": 1}},
            "only: Input should be a valid list": {"only": "7"},
            "exclude: .* is not an id": {"exclude": [["7"]]},
        }.items():
            assert re.search(cause, server.ask("/recommend", request | change).json["error"])
        described = server.ask("/openapi.json").json["components"]["schemas"]["RecommendRequest"]
        assert "rating" in described["properties"]["history"]["properties"]


@pytest.mark.parametrize("k", [0, 100_001, 1.5, True, "3"])
def test_a_bad_count_is_refused(retrieval_server, k):
    answer = retrieval_server.ask("/retrieve", {"history": {}, "k": k})
    assert answer.status == 400
    assert answer.json["error"].startswith("k: ")


def test_the_other_tasks_route_points_to_the_right_one(refused, good):
    refused(404, "raw ids go to /score", "/retrieve", good)


def test_no_history_and_no_candidates_are_requests_like_any_other(server, ranker, good):
    newcomer = good | {"history": {}}
    assert server.ask("/score", newcomer).json["scores"] == ranker.score(**newcomer).tolist()
    assert server.ask("/score", good | {"candidates": {"item_id": []}}).json["scores"] == []


def test_each_of_many_connections_gets_its_own_answers(server, ranker):
    rng = np.random.default_rng(0)
    requests = [random_request(ranker.bundle, 1 + n % 40, n % 70, rng) for n in range(200)]
    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(lambda each: server.ask("/score", each).json["scores"], requests))
    assert answers == [ranker.score(**each).tolist() for each in requests]


def test_many_candidates_keep_their_order_and_their_columns(server, ranker, good):
    many = {"item_id": [n % 31 for n in range(9000)], "price": [*range(9000)], "tags": None}
    request = good | {"candidates": many}
    scores = server.ask("/score", request).json["scores"]
    np.testing.assert_allclose(scores, ranker.score(**request), rtol=0, atol=1e-6)


def test_a_long_history_costs_only_the_steps_that_are_read(server, ranker, good):
    request = good | {
        "history": {"item_id": [*range(10_000)]},
        "candidates": {"item_id": [5] * 500},
    }
    assert server.ask("/score", request).json["scores"] == ranker.score(**request).tolist()


@pytest.mark.parametrize(
    ("cause", "body"),
    [
        ("not valid JSON: EOF", b""),
        ("not valid JSON: EOF", b'{"candidates": {"item_id": ['),
        ("not valid JSON: invalid unicode", b'{"user": "\xff"}'),
        ("recursion limit", b"[" * 100_000),
        ("must be a JSON object", b"[]"),
        ("no NaN", b'{"candidates": {"item_id": ["5"], "price": [NaN]}}'),
        ("no -Infinity", b'{"candidates": {"item_id": ["5"], "price": [-Infinity]}}'),
        ("candidates: Field required", b"{}"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_body_that_is_no_request_is_refused(refused, cause, body):
    refused(400, cause, "/score", body)


@pytest.mark.parametrize(
    ("cause", "change"),
    [
        ("histroy: Extra inputs", {"histroy": {}}),
        ("candidates: Input should be a valid dictionary", {"candidates": ["5"]}),
        ("expected a list", {"candidates": {"item_id": "5"}}),
        ("is not an id", {"candidates": {"item_id": ["5", ["6", "7"]]}}),
        ("is not an id", {"user": {"user_id": {"long": "x" * 100_000}}}),
        ("'cheap' is not a number", {"candidates": {"item_id": ["5"], "price": ["cheap"]}}),
        ("'price' has 1 values", {"candidates": {"item_id": ["5", "6"], "price": [1]}}),
        ("has no column 'colour'", {"candidates": {"item_id": ["5"], "colour": ["red"]}}),
        ("is not a time", {"context": {"timestamp": "soon"}}),
        ("needs a history", {"history": None}),
        ("at most 10,000 steps of history", {"history": {"item_id": [1] * 10_001}}),
        ("at most 100,000 candidates", {"candidates": {"item_id": [1] * 100_001}}),
        (
            "at most 4,000,000 users x candidates x steps",
            {"history": {"item_id": [1] * 50}, "candidates": {"item_id": [1] * 80_001}},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_values_are_refused(refused, good, cause, change):
    refused(400, cause, "/score", json.dumps(good | change))


def test_a_number_too_large_for_a_float_is_refused(server, good):
    answer = server.ask("/score", good | {"context": {"timestamp": 10**400}})
    assert answer.status == 400
    assert re.search("too large|is not a time", answer.json["error"])
