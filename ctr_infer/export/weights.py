"""Keeps large arrays out of a graph until it is saved, so that nothing on the way copies them.

In their place the graph holds ONNX's references to external data. Saving either fills those in,
or points them at one file beside the graph, as protobuf cannot hold more than 2 GB.
"""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxscript import ir

from ctr_infer.runtime.bundle import EXTERNAL_DATA

LARGE_BYTES = 2**20
# Half of protobuf's limit: the rest is for vocabularies, and parsing a graph copies it twice.
MOST_BYTES_INSIDE = 2**30
_ALIGNMENT = 2**16  # so that a runtime can map each array, with pages of any size


class Weights:
    """The large arrays of graphs that are saved together."""

    def __init__(self) -> None:
        self._arrays: dict[str, np.ndarray] = {}

    def tensor(self, name: str, array: np.ndarray) -> ir.TensorProtocol:
        if array.nbytes < LARGE_BYTES:
            return ir.Tensor(array, name=name)
        location = f"unsaved/{len(self._arrays)}"
        self._arrays[location] = array
        kind, shape = ir.DataType.from_numpy(array.dtype), ir.Shape(array.shape)
        return ir.ExternalTensor(location, None, None, kind, shape=shape, name=name)

    def save(self, graphs: Mapping[Path, onnx.ModelProto]) -> None:
        """Writes and checks each graph. Any external data is named after the first, and shared."""
        first = next(iter(graphs))
        data, offsets = first.with_name(first.name + EXTERNAL_DATA), dict[str, int]()
        is_external = max(map(_weight_bytes, graphs.values())) > MOST_BYTES_INSIDE
        for path, graph in graphs.items():
            proto = onnx.ModelProto()
            proto.CopyFrom(graph)
            for tensor in filter(_is_reference, proto.graph.initializer):
                key = tensor.external_data[0].value
                array = self._arrays[key]
                if not is_external:
                    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
                    continue
                if key not in offsets:
                    offsets[key] = _append(data, array)
                tensor.external_data[0].value = data.name
                tensor.external_data.add(key="offset", value=str(offsets[key]))
                tensor.external_data.add(key="length", value=str(array.nbytes))
            path.write_bytes(proto.SerializeToString())
        del proto
        for path in graphs:
            onnx.checker.check_model(path, full_check=True)  # by path, it reads no external data


def _is_reference(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def _weight_bytes(proto: onnx.ModelProto) -> int:
    return sum(
        math.prod(each.dims) * helper.tensor_dtype_to_np_dtype(each.data_type).itemsize
        for each in proto.graph.initializer
    )


def _append(path: Path, array: np.ndarray) -> int:
    """Returns the array's offset in the file."""
    with path.open("ab") as file:
        file.write(bytes(-file.tell() % _ALIGNMENT))
        offset = file.tell()
        file.write(np.ascontiguousarray(array).data)
    return offset
