"""A column gives the same arrays in every form, and compiled lookups agree with the full rules."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctr_infer import InputError, Ranker
from ctr_infer.columns.number import encode_numbers
from ctr_infer.encoding import Vocabulary

TRICKY = [
    "7",
    "7.0",
    "7.00",
    "-7",
    "07",
    " 7",
    "true",
    "TRUE",
    "é",
    "e\u0301",
    'a"',
    "a\\",
    "",
    "a",
]
TEXTS = st.sampled_from(TRICKY) | st.text('07a.- "\\é\t\x7f', max_size=4)
FORMS = {
    "numpy": lambda texts: np.array([each or "" for each in texts], str),
    "strided": lambda texts: np.array([each or "" for each in texts], str).repeat(2)[::2],
    "objects": lambda texts: np.array(texts, object).repeat(2)[::2],
    "arrow": lambda texts: pa.array(["x", None, "y", *texts], pa.string())[3:],
    "large": lambda texts: pa.array(texts, pa.large_string()),
    "dictionary": lambda texts: pa.array(texts, pa.string()).dictionary_encode(),
}


@settings(max_examples=300)
@given(
    st.lists(TEXTS.filter(bool), unique=True, max_size=12),
    st.lists(TEXTS | st.none(), max_size=20),
    st.lists(st.integers(-8, 8) | st.sampled_from([7.0, np.nan, True, 2**64, "a" * 300])),
)
def test_compiled_lookups_find_what_trying_every_spelling_does(ids, texts, others):
    whole = Vocabulary(ids)
    for vocabulary in whole, Vocabulary(whole.ids.head(len(ids) // 2)):
        expected = (vocabulary._find_any_spelling(texts + others) + 2).tolist()
        assert vocabulary.lookup(texts + others).tolist() == expected
        for form in FORMS.values():
            assert vocabulary.lookup(form(texts)).tolist() == expected[: len(texts)]


def test_ids_that_share_a_checksum_are_told_apart():
    ids = [f"{n * 2654435761:x}" for n in range(300_000)]
    vocabulary = Vocabulary(ids)
    assert not np.diff(vocabulary.ids.keys >> np.uint64(32)).all()
    assert (vocabulary.lookup(ids) == np.arange(len(ids)) + 2).all()
    assert (Vocabulary(vocabulary.ids.head(1000)).lookup(ids[1000:]) == 1).all()


@pytest.mark.parametrize("form", [np.float32, lambda values: pa.array(values, pa.float32())])
def test_a_float32_that_has_lost_digits_is_refused_in_any_form(form):
    with pytest.raises(ValueError, match="lost digits"):
        Vocabulary(["16777216"]).lookup(form([16777217.0]))


@pytest.mark.parametrize("form", [list, pa.array, lambda values: np.array(values, object)])
@pytest.mark.parametrize("last", [float, str])
def test_numbers_have_the_same_gaps_and_limits_in_any_form(form, last):
    values = [None, -1.0, np.inf, 1e300, 2.5]
    numbers = encode_numbers(form([each and last(each) for each in values]), ["-1"])
    np.testing.assert_equal(numbers, np.float32([np.nan] * 3 + [np.finfo("f").max, 2.5]))


def in_two_chunks(columns):
    table = pa.table(columns)
    return pa.concat_tables([table[:1], table[1:]])


@pytest.mark.parametrize(
    "form", [pa.table, pa.record_batch, in_two_chunks, pd.DataFrame, pl.DataFrame]
)
@pytest.mark.parametrize("copies", [1, 1500])
def test_a_request_may_hold_tables(stored_bundle, form, copies):
    ranker, user = Ranker(stored_bundle("dien")), {"age": 31.5, "tastes": ["a"], "city": "y"}
    history = {"item_id": [7, 5, 999], "rating": [5, None, 2]}
    candidates = {
        "item_id": ["5", "11", None],
        "price": [None, 2.5, 1.0],
        "genres": [["a"], None, []],
    }
    candidates = {name: values * copies for name, values in candidates.items()}
    expected = ranker.score(user=user, history=history, candidates=candidates)
    scores = ranker.score(user=user, history=form(history), candidates=form(candidates))
    np.testing.assert_array_equal(scores, expected)
    with pytest.raises(InputError, match="'cheap' is not a number"):
        ranker.score(user=user, history={}, candidates=form({"item_id": [1], "price": ["cheap"]}))
