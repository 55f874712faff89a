"""The Open Inference Protocol's tensors, from JSON or from bytes, checked against a graph's."""

import math
from dataclasses import dataclass
from itertools import chain
from types import NoneType
from typing import Any, Self

import numpy as np
from onnxruntime import NodeArg

from ctr_infer.errors import InputError

DATATYPES = {"tensor(int64)": "INT64", "tensor(float)": "FP32", "tensor(string)": "BYTES"}
DTYPES: dict[str, np.dtype] = {
    "INT64": np.dtype("<i8"),
    "FP32": np.dtype("<f4"),
    "BYTES": np.dtype(object),
}
JSON_TYPES: dict[str, tuple[type, ...]] = {
    "INT64": (int,),
    "FP32": (float, int, NoneType),  # null stands for NaN, a missing number
    "BYTES": (str,),
}
PREFIX_BYTES = 4  # before each element of BYTES: its length, little-endian


@dataclass(frozen=True)
class Tensor:
    """An input or output of the graph."""

    name: str
    datatype: str
    axes: tuple[str | int, ...]  # a name where the length may vary

    @classmethod
    def of(cls, node: NodeArg) -> Self:
        return cls(node.name, DATATYPES[node.type], tuple(node.shape))

    def metadata(self) -> dict[str, Any]:
        shape = [axis if isinstance(axis, int) else -1 for axis in self.axes]
        return {"name": self.name, "datatype": self.datatype, "shape": shape}

    def check(self, datatype: str, shape: list[int], lengths: dict[str, int]) -> None:
        """Adds to `lengths`. An axis has one length in all inputs, as the graph would broadcast."""
        if datatype != self.datatype:
            raise InputError(f"{self.name} must be {self.datatype}, not {datatype}")
        if len(shape) != len(self.axes):
            raise InputError(f"{self.name} has {len(self.axes)} axes, so its shape is not {shape}")
        for axis, length in zip(self.axes, shape, strict=True):
            wanted = axis if isinstance(axis, int) else lengths.setdefault(axis, length)
            if length != wanted:
                raise InputError(
                    f"{self.name} has the shape {shape}, but {axis} is {wanted} in other inputs"
                )

    def from_json(self, data: list[Any], shape: list[int]) -> np.ndarray:
        if data and isinstance(data[0], list):
            data = [data]
            for length in shape:
                if any(type(row) is not list or len(row) != length for row in data):
                    raise InputError(f"{self.name} has ragged data, or not of the shape {shape}")
                data = list(chain.from_iterable(data))
        allowed = JSON_TYPES[self.datatype]
        if not set(map(type, data)).issubset(allowed):
            wrong = next(each for each in data if type(each) not in allowed)
            raise InputError(f"{self.name} is {self.datatype}, and cannot hold {wrong!r}")
        self._check_count(len(data), shape)
        try:
            with np.errstate(over="raise"):
                return np.array(data, DTYPES[self.datatype]).reshape(shape)
        except ArithmeticError:
            raise InputError(f"{self.name} has a number too large for {self.datatype}") from None

    def from_bytes(self, raw: bytes, shape: list[int]) -> np.ndarray:
        dtype, count = DTYPES[self.datatype], math.prod(shape)
        if self.datatype == "BYTES":
            texts = self._texts(raw)
            self._check_count(len(texts), shape)
            return np.array(texts, dtype).reshape(shape)
        if len(raw) != count * dtype.itemsize:
            raise InputError(
                f"{self.name} has {len(raw)} bytes, but {self.datatype} of the shape {shape} "
                f"needs {count * dtype.itemsize}"
            )
        return np.frombuffer(raw, dtype).reshape(shape)

    def _texts(self, raw: bytes) -> list[str]:
        texts, end = [], 0
        while end < len(raw):
            start = end + PREFIX_BYTES
            end = start + int.from_bytes(raw[end:start], "little")
            if end > len(raw):
                raise InputError(f"{self.name} has an element that runs past the end of its bytes")
            try:
                texts.append(raw[start:end].decode())
            except UnicodeDecodeError:
                raise InputError(f"{self.name} has an element that is not UTF-8") from None
        return texts

    def _check_count(self, count: int, shape: list[int]) -> None:
        if count != math.prod(shape):
            raise InputError(
                f"{self.name} has {count} values, but the shape {shape} needs {math.prod(shape)}"
            )
