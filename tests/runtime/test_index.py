import numpy as np
import pytest

from ctr_infer.export.retrieval import index
from ctr_infer.runtime.index import ExactIndex, open_index

RNG = np.random.default_rng(0)
TOPICS = RNG.standard_normal((40, 16), np.float32)
# With fewer, a cluster holds under 100 items, and a search for 100 widens beyond its probes.
COUNT = 40_000
ITEMS, USERS = (
    TOPICS[RNG.integers(40, size=n)] + RNG.standard_normal((n, 16), np.float32) / 2
    for n in (COUNT, 400)
)


@pytest.fixture
def build(tmp_path, monkeypatch):
    def build(most_exact):
        monkeypatch.setattr(index, "MOST_EXACT", most_exact)
        description = index.write_index(tmp_path, ITEMS, np.arange(len(ITEMS)), USERS[:300])
        return description, open_index(tmp_path, description)

    return build


def test_a_small_catalogue_is_searched_exactly(build):
    description, exact = build(COUNT)
    positions, scores = exact.search(USERS[0], 20)
    assert (description["search"], description["recall"]) == ("exact", 1)
    assert positions.tolist() == np.argsort(-ITEMS @ USERS[0])[:20].tolist()
    np.testing.assert_allclose(scores, ITEMS[positions] @ USERS[0], rtol=1e-5)


@pytest.mark.parametrize("wanted", [0.98, 0.6])
def test_the_stated_recall_is_what_other_users_get(build, monkeypatch, wanted):
    monkeypatch.setattr(index, "WANTED_RECALL", wanted)
    description, clustered = build(COUNT - 1)
    exact = ExactIndex(ITEMS)
    found = [np.isin(clustered.search(u, 100)[0], exact.search(u, 100)[0]) for u in USERS[300:]]
    assert description["probes"] < description["clusters"] / 4
    assert np.mean(found) == pytest.approx(description["recall"], abs=0.04)
    assert wanted - 0.03 < description["recall"] < wanted + 0.2


@pytest.mark.parametrize("most_exact", [8000, 7999], ids=["exact", "approximate"])
@pytest.mark.parametrize("chosen", [0, 3, 40, 5000])
def test_a_search_among_some_vectors_finds_the_best_that_remain(build, most_exact, chosen):
    among = np.sort(np.random.default_rng(1).permutation(len(ITEMS))[:chosen])
    ranked = [among[np.argsort(-ITEMS[among] @ user)] for user in USERS[:3]]
    banned = [np.append(each[:n], [7999, 7999]) for n, each in enumerate(ranked)]
    found = build(most_exact)[1].search_many(USERS[:3], 10, banned, among)
    for (positions, _), order, unwanted in zip(found, ranked, banned, strict=True):
        assert positions.tolist() == order[~np.isin(order, unwanted)][:10].tolist()


def test_an_approximate_search_goes_on_past_what_is_banned(build, tmp_path):
    narrow = open_index(tmp_path, build(7999)[0] | {"probes": 1})
    order = np.argsort(-ITEMS @ USERS[0])
    ((positions, _),) = narrow.search_many(USERS[:1], 10, [order[:-12]])
    assert positions.tolist() == order[-12:-2].tolist()


def test_of_equal_vectors_the_first_come_first():
    assert ExactIndex(np.ones((999, 2), "f")).search(np.ones(2, "f"), 3)[0].tolist() == [0, 1, 2]


def test_an_approximate_search_gives_as_many_results_as_are_asked_for(build, tmp_path):
    description, _ = build(COUNT - 1)
    narrow = open_index(tmp_path, description | {"probes": 1})
    for count in (1, 199, COUNT):
        positions, scores = narrow.search(USERS[0], count)
        assert (len(set(positions)), positions.min() >= 0) == (count, True)
        assert (np.diff(scores) <= 0).all()
