"""Sets of arrays come back exactly, from files that a strict JSON parser accepts."""

import json

import numpy as np
import pytest

from ctr_infer.storage.arrays import load_arrays, save_arrays

ARRAYS = {
    "integers": np.array([[-(2**63), 2**53 + 1], [0, -1]]).T,
    "numbers": np.array([0.1, np.nan, np.inf, -np.inf, 1e-45, 3.4e38], np.float32),
    "nothing": np.zeros((2, 0, 3), np.float32),
    "ids é": np.array([["007", "NaN"], ['"\n\0', "商品"]], object),
}


def test_every_value_type_and_shape_comes_back(tmp_path):
    save_arrays(tmp_path / "sets", {"all": ARRAYS, "text": {"ids": np.array(["a", ""])}})
    sets = load_arrays(tmp_path / "sets")
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(sets["all"][name], array, strict=True)
    assert sets["text"]["ids"].tolist() == ["a", ""]


def test_the_files_are_standard_json(tmp_path):
    save_arrays(tmp_path / "sets", {"all": ARRAYS})
    tensors = json.loads((tmp_path / "sets/all.json").read_bytes(), parse_constant=pytest.fail)
    assert tensors["numbers"]["data"][1:4] == ["NaN", "Infinity", "-Infinity"]
    assert tensors["nothing"] == {"type": "float32", "shape": [2, 0, 3], "data": []}
    assert tensors["ids é"]["type"] == "string"
