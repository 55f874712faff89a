"""The forms in which a request may give its values."""

import numpy as np
import pandas as pd
import pytest

from ctr_infer.encoding import Encoding, Vocabulary
from ctr_infer.errors import InputError
from ctr_infer.runtime.request import RequestEncoder
from ctr_infer.schema import Column, Kind, Layout, Role, Schema, input_names

COLUMNS = (
    Column("item", Role.ITEM, Kind.CATEGORY, size=4, missing=("0",)),
    Column("brand", Role.ITEM, Kind.CATEGORY, size=4),
    Column("discount", Role.CANDIDATE, Kind.NUMBER),
)
SCHEMA = Schema(Layout.SAMPLES, COLUMNS, "item")
CANDIDATES = {"item": [1, 2], "discount": [5, 5]}


def encode(candidates=CANDIDATES, context=None, history=(2,)):
    blank = Encoding(SCHEMA, {"item": Vocabulary("12"), "brand": Vocabulary("ab")})
    encoding = blank.with_items({"item": ["1", "2"], "brand": ["a", "b"]})
    encoder = RequestEncoder(encoding, input_names(SCHEMA.inputs()))
    return encoder.encode(None, {"item": history}, candidates, context)


def test_a_candidates_column_may_be_given_once_as_context():
    np.testing.assert_equal(encode({"item": [1, 2]}, {"Discount": 5}), encode())
    with pytest.raises(InputError, match="'discount' in candidates, and not in context"):
        encode(context={"discount": 5})


def test_the_padding_of_the_training_lists_is_not_history():
    np.testing.assert_equal(encode(history=[0, 2, "0"]), encode())


@pytest.mark.parametrize("brand", [None, [pd.NA, pd.NA], iter(["a", None])])
def test_an_attribute_with_no_value_is_the_catalogues(brand):
    np.testing.assert_equal(encode(CANDIDATES | {"brand": brand}), encode())


def test_pandas_na_is_missing_as_none_is():
    def request(gap):
        return encode({"item": [1, gap], "discount": [gap, 1]})

    np.testing.assert_equal(request(pd.NA), request(None))
