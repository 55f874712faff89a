"""Which items may be in a list: filters, repeats and the user's own. And many lists at once."""

from dataclasses import replace

import numpy as np
import pytest

from ctr_infer import InputError, Ranker, Recommender, Retriever
from ctr_infer.bench.requests import random_request

USER = {"age": 31.5, "tastes": ["a", "c"], "city": "y"}


def asking(*items):
    return {"user": USER, "history": {"item_id": items, "rating": [3] * len(items)}}


@pytest.fixture
def retriever(stored_bundle):
    return Retriever(stored_bundle("sdm"))


@pytest.fixture
def ranker(stored_bundle):
    return Ranker(stored_bundle("dien"))


@pytest.fixture(params=["retriever", "recommender"])
def source(request, retriever, ranker):
    return retriever if request.param == "retriever" else Recommender(retriever, ranker)


@pytest.mark.parametrize("keep_seen", [False, True])
@pytest.mark.parametrize("form", [list, set, iter, np.array])
def test_filters_take_items_out_of_the_whole_order(source, keep_seen, form):
    request = asking("7", "9") | {"keep_seen": keep_seen}
    order = source.top(**request, k=999)[0]
    only, exclude = [*order[::2], "7", "7", "nobody's"], [*order[:6], "9", "nobody's"]

    def top(k, **filters):
        return source.top(**request, k=k, **{key: form(ids) for key, ids in filters.items()})[0]

    assert top(5, only=only) == [each for each in order if each in only][:5]
    assert top(5, exclude=exclude) == [each for each in order if each not in exclude][:5]
    assert top(999, only=only, exclude=exclude) == [
        each for each in order if each in only and each not in exclude
    ]
    assert top(5, only=[]) == top(5, only=["nobody's"]) == top(5, exclude=order) == []


@pytest.mark.parametrize("name", ["only", "exclude"])
def test_a_filter_is_a_list_and_not_one_id(source, name):
    with pytest.raises(InputError, match=f"{name}: .*expected a list"):
        source.top(**asking("7"), **{name: "12"})


def test_the_bundle_says_whether_seen_items_are_kept_unless_the_caller_does(source):
    def has_seen(**options):
        return "7" in source.top(**asking("7"), k=999, **options)[0]

    assert (has_seen(), has_seen(keep_seen=True)) == (False, True)
    source.bundle.schema = replace(source.bundle.schema, repeats=True)
    assert (has_seen(), has_seen(keep_seen=False)) == (True, False)


def test_the_commonest_and_latest_own_items_reach_the_ranker(retriever, ranker, monkeypatch):
    request = asking("1", "1", "1", "2", "2", "3", "4", "5", "6", "nobody's")
    shortlists, scores = [], ranker.scores

    def watched(candidates, **request):
        shortlists.append(candidates["item_id"])
        return scores(candidates=candidates, **request)

    def added(**options):
        Recommender(retriever, ranker, candidates=4).top(**request, k=1, **options)
        found = retriever.top(**request, k=4, **options)[0]
        assert shortlists[-1][:4] == found
        assert len(set(shortlists[-1])) == len(shortlists[-1])
        return set(shortlists[-1]), set(found)

    monkeypatch.setattr(ranker, "scores", watched)
    for options, own in (
        ({"keep_seen": False}, ""),
        ({"keep_seen": True}, "1256"),
        ({"keep_seen": True, "exclude": ["1", "6"]}, "2345"),
        ({"keep_seen": True, "only": ["3", *range(20, 30)]}, "3"),
    ):
        shortlist, found = added(**options)
        assert shortlist == found | set(own)


def test_a_history_may_be_an_iterator(source):
    once = {"item_id": iter(["7", "9"]), "rating": iter([3, 3])}
    np.testing.assert_equal(source.top(user=USER, history=once), source.top(**asking("7", "9")))


@pytest.mark.parametrize("model", ["sdm", "two-tower", "youtube-dnn"])
def test_many_users_at_once_get_what_each_does_alone(stored_bundle, model):
    retriever, rng = Retriever(stored_bundle(model)), np.random.default_rng(0)
    requests = [random_request(retriever.bundle, 0, n, rng) for n in rng.integers(30, size=150)]
    for number, each in enumerate(requests):
        del each["candidates"]
        if number % 7 == 0:
            each["history"]["price"] = [9.5] * len(each["history"]["item_id"])
    options = {"k": 4, "exclude": ["3"]}
    for each, (ids, scores) in zip(requests, retriever.top_many(requests, **options), strict=True):
        alone = retriever.top(**each, **options)
        assert ids == alone[0]
        np.testing.assert_allclose(scores, alone[1], atol=1e-5)
    assert retriever.top_many([]) == []


def test_one_users_short_column_is_not_made_up_by_anothers_long_one(retriever):
    requests = [asking("7", "9"), asking("7", "9")]
    requests[0]["history"]["rating"], requests[1]["history"]["rating"] = [1], [1, 2, 3]
    with pytest.raises(InputError, match="'rating' needs a list"):
        retriever.top_many(requests)
