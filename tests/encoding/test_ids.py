import json
import tracemalloc
from decimal import Decimal
from zlib import crc32

import numpy as np
import pytest

from ctr_infer.columns import Vocabulary, ids
from ctr_infer.columns.ids import ABSENT, Ids, load_ids, save_ids
from ctr_infer.schema import UNKNOWN

AWKWARD = ["7", "77", 'a"b', '","', "\\", "two\nlines", "\0", "é", "\N{GRINNING FACE}", "1.0"]
SAME_HASH = ["plumless", "buckeroo"]


@pytest.fixture(params=["few", "many"], autouse=True)
def either_index(request, monkeypatch):
    monkeypatch.setattr(ids, "_CHUNK", 4)
    if request.param == "many":
        monkeypatch.setattr(ids, "FEW", 0)


def reopened(lists, folder):
    save_ids(lists, folder / "ids.json", folder / "ids.npz")
    with np.load(folder / "ids.npz") as index:
        return load_ids((folder / "ids.json").read_bytes(), index)


def test_ids_behave_as_the_list_that_they_came_from():
    packed = Ids.of(AWKWARD[:3]).plus([]).plus(AWKWARD[3:])
    assert list(packed) == AWKWARD
    for index in (0, -1, np.int64(4), slice(2, 7), slice(5, 2), slice(None, None, -3)):
        assert packed[index] == AWKWARD[index]
    assert packed.find([*AWKWARD, "", "777", "\ud800"]).tolist() == [*range(10), *[ABSENT] * 3]
    assert packed.take(np.array([9, 0, 9, 4])) == [AWKWARD[each] for each in (9, 0, 9, 4)]
    with pytest.raises(IndexError):
        packed[10]


def test_ids_with_one_hash_stay_apart():
    assert len({crc32(json.dumps(each).encode()) for each in SAME_HASH}) == 1
    assert Ids.of(SAME_HASH).find(SAME_HASH).tolist() == [0, 1]
    assert Ids.of(SAME_HASH[:1]).find(SAME_HASH).tolist() == [0, ABSENT]


def test_a_head_forgets_the_ids_after_it():
    head = Ids.of(AWKWARD).head(2)
    assert head.find(AWKWARD[:4]).tolist() == [0, 1, ABSENT, ABSENT]
    assert head.plus(["é", "x"]).find(["x", "é", "77", "\\"]).tolist() == [3, 2, 1, ABSENT]


def test_saved_ids_are_plain_json_and_open_again(tmp_path):
    lists = {"none": [], 'a "name"': AWKWARD, "head": AWKWARD[:3]}
    packed = {name: Ids.of(AWKWARD).head(len(each)) for name, each in lists.items()}
    opened = reopened(reopened(packed, tmp_path), tmp_path)
    assert json.loads((tmp_path / "ids.json").read_text()) == lists
    for name, each in lists.items():
        assert list(opened[name].plus(["new"])) == [*each, "new"]
        assert opened[name].find(each).tolist() == list(range(len(each)))


def test_other_spellings_are_found_and_not_added_twice():
    vocabulary = Vocabulary(["1.0", "2", "true"])
    assert vocabulary.lookup([1, 2.0, None, " 2", True, "x"]).tolist() == [2, 3, 1, 3, 4, 1]
    assert list(vocabulary.extended(["a", "1", "b", "c"], 5).ids) == ["1.0", "2", "true", "a", "b"]


def test_opened_ids_take_under_twenty_bytes_besides_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(ids, "_CHUNK", 1 << 12)
    packed = Ids.of(map(str, range(10**7, 10**7 + 50_000)))
    tracemalloc.start()
    opened = reopened({"id": packed}, tmp_path)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert opened["id"][-1] == "10049999"
    assert held < (8 + 20) * len(packed)


def test_only_a_whole_number_may_gain_or_lose_its_zeros():
    versions = Vocabulary(["2.1", "3.1.0", "44", "1.5"])
    asked = ["2.1.0", "3.1", "44.000", Decimal("44.000"), 44.0, Decimal("1.50"), "044"]
    assert versions.lookup(asked).tolist() == [UNKNOWN, UNKNOWN, 4, 4, 4, 5, UNKNOWN]
    assert Vocabulary(["44.000"]).lookup([44, "44", 44.0, 440]).tolist() == [2, 2, 2, UNKNOWN]
