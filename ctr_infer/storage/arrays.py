"""Named sets of arrays, one JSON file to a set, so that any language can read them.

    {"history_length": {"type": "int64", "shape": [2], "data": [7, 0]}, ...}

`data` is flat, in row-major order. JSON lacks NaN, Infinity and -Infinity, so those are strings.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]

STRING = "string"  # in memory an array of objects, as onnxruntime has it


def save_arrays(folder: Path, sets: Mapping[str, Arrays]) -> None:
    folder.mkdir()
    for name, arrays in sets.items():
        tensors = {key: _to_json(array) for key, array in arrays.items()}
        (folder / f"{name}.json").write_text(json.dumps(tensors, separators=(",", ":")))


def load_arrays(folder: Path) -> dict[str, Arrays]:
    return {path.stem: read_arrays(path) for path in sorted(folder.glob("*.json"))}


def read_arrays(path: Path) -> Arrays:
    return {key: _from_json(each) for key, each in json.loads(path.read_bytes()).items()}


def _to_json(array: np.ndarray) -> dict[str, Any]:
    data = array.ravel().tolist()
    if array.dtype.kind == "f":
        data = [each if math.isfinite(each) else json.dumps(each) for each in data]
    kind = STRING if array.dtype.kind in "OUT" else array.dtype.name
    return {"type": kind, "shape": array.shape, "data": data}


def _from_json(tensor: Mapping[str, Any]) -> np.ndarray:
    kind = object if tensor["type"] == STRING else tensor["type"]
    return np.array(tensor["data"], kind).reshape(tensor["shape"])
